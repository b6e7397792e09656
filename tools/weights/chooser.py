"""Fitting the chooser's table to sets with true boxes, without fitting it to any one of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from tabulate import tabulate

from spdl_d2.errors import SpdlError
from spdl_d2.seeding.choose import WEIGHTS, Weights
from spdl_d2.utils.files import write_json

from ..accuracy.quick import gather, score

_TRIED_FACTORS = (2 / 3, 3 / 2)
_LEAST_GAIN = 0.5  # In points of the mean F1. Less is noise.


def left_out_scores(scores: np.ndarray) -> np.ndarray:
    """For (tables, sets) scores: each set's with the table that is best for the other sets."""
    best_for_others = (scores.sum(axis=1, keepdims=True) - scores).argmax(axis=0)
    return scores[best_for_others, range(scores.shape[1])]


def search(
    start: Weights, names: Sequence[str], measure: Callable[[Weights], Mapping[str, float]]
) -> Weights:
    """Change one of the named weights at a time, for as long as that helps the sets left out.

    Args:
        measure: gives a table's F1 on each set.
    """
    while True:
        tried = {"as it is": start}
        tried |= {f"{x} x {y:.2f}": start.scaled({x: y}) for x in names for y in _TRIED_FACTORS}
        by_set = [measure(weights) for weights in tried.values()]
        scores = np.array([list(x.values()) for x in by_set])
        left_out = left_out_scores(scores)
        rows = [*zip(tried, scores, strict=True), ("the best for the other sets", left_out)]
        lines = [[name, *x, x.mean()] for name, x in rows]
        print(tabulate(lines, ["F1", *by_set[0], "mean"], "github", ".1f"), flush=True)
        if left_out.mean() < scores[0].mean() + _LEAST_GAIN:
            return start
        start = list(tried.values())[scores.mean(axis=1).argmax()]


def find_sets(folder: Path) -> list[Path]:
    sets = sorted(file.parent for file in folder.glob("*/train.json"))
    if len(sets) < 2:
        raise SpdlError(f"{folder} needs two sets or more, each with train/ and train.json.")
    return sets


def fit_chooser(sets: Sequence[Path], settings: Sequence[str], out: Path) -> None:
    """From the package's own table and prior. A source that no set uses keeps its trust."""
    pooled = {path.name: gather(path, "default", settings) for path in sets}
    sources = {name for x in pooled.values() for name in x.pools[0].offers}
    names = [
        *sorted(sources),
        *(x for x, power in WEIGHTS.powers.items() if power),
        "least_clarity",
    ]
    fitted = search(WEIGHTS, names, lambda x: {name: score(y, x)[1] for name, y in pooled.items()})
    write_json(out, asdict(fitted), indent=2)
