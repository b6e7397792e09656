"""Scoring whole images' answers against tags: is a class there, wherever it may be?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata
from tabulate import tabulate

from ..runs.answers import Mistake
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord, group_numbers
from .metrics import mean_or_none

_ANSWER_COLUMNS = ("AUROC", "threshold", "present", "caught", "missed", "absent", "false_alarms")
_MISTAKES_KEPT = 24  # Of each kind.


def auroc(scores: np.ndarray, is_present: np.ndarray) -> float | None:
    """In per cent, how often an image with the class outscores one without. A tie counts half."""
    present, absent = is_present.sum(), (~is_present).sum()
    if not (present and absent):
        return None
    wins = rankdata(scores)[is_present].sum() - present * (present + 1) / 2
    return float(100 * wins / (present * absent))


def _sharing_tags(records: Sequence[ImageRecord]) -> np.ndarray:
    return group_numbers([x if x.shares_tags else replace(x, group="") for x in records])


def by_group(values: np.ndarray, records: Sequence[ImageRecord]) -> np.ndarray:
    """The images' (N, K) values, with one row of the highest for frames that share their tags."""
    shared, highest = _sharing_tags(records), values.copy()
    np.maximum.at(highest, shared, values)
    return highest[np.unique(shared)]


def _found(scores: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
    return (scores >= thresholds) & (scores > 0)


def _figures(scores: np.ndarray, is_found: np.ndarray, is_present: np.ndarray) -> dict[str, Any]:
    return {
        "AUROC": auroc(scores, is_present),
        "present": int(is_present.sum()),
        "caught": int((is_present & is_found).sum()),
        "missed": int((is_present & ~is_found).sum()),
        "absent": int((~is_present).sum()),
        "false_alarms": int((~is_present & is_found).sum()),
    }


def score_answers(
    scores: np.ndarray,
    tagged: np.ndarray,
    unknown: np.ndarray,
    classes: Sequence[str],
    thresholds: Sequence[float],
) -> dict[str, Any]:
    """The figures of each class, and of "any": whether an image shows something at all.

    Args:
        scores: (N, K), each class's best score in each image; 0 without a detection.
        tagged, unknown: (N, K), the classes that are there, and those that count neither way.
    """
    found = _found(scores, thresholds)
    by_class = {
        name: _figures(*(x[~unknown[:, label], label] for x in (scores, found, tagged)))
        | {"threshold": float(thresholds[label])}
        for label, name in enumerate(classes)
    }
    settled = tagged.any(axis=1) | ~unknown.any(axis=1)
    return {
        "images": len(scores),
        "AUROC": mean_or_none(x["AUROC"] for x in by_class.values() if x["AUROC"] is not None),
        **{
            key: sum(x[key] for x in by_class.values())
            for key in ("caught", "missed", "false_alarms")
        },
        "classes": by_class,
        "any": _figures(*(x[settled].max(axis=1) for x in (scores, found, tagged))),
    }


def worst_answers(
    records: Sequence[ImageRecord],
    detections: Sequence[ScoredBoxes],
    scores: np.ndarray,
    tagged: np.ndarray,
    unknown: np.ndarray,
    thresholds: Sequence[float],
) -> tuple[list[Mistake], list[Mistake]]:
    """The misses with the lowest scores, and the false alarms with the highest.

    The (N, K) arrays are `by_group`, and a group's mistake is shown by its best frame.
    """
    rows = np.unique(_sharing_tags(records), return_inverse=True)[1]

    def mistake(row: int, label: int) -> Mistake:
        frames = np.flatnonzero(rows == row).tolist()
        index = max(frames, key=lambda x: detections[x].top_scores(len(thresholds))[label])
        own = detections[index][detections[index].classes == label].best_per_class()
        box = own.boxes[0].tolist() if len(own) else None
        return Mistake(records[index], label, float(scores[row, label]), box)

    def worst(is_wrong: np.ndarray, order: np.ndarray) -> list[Mistake]:
        places = np.argwhere(is_wrong)[order[is_wrong].argsort(kind="stable")]
        return [mistake(*place) for place in places[:_MISTAKES_KEPT].tolist()]

    found = _found(scores, thresholds)
    return worst(tagged & ~found, scores), worst(found & ~tagged & ~unknown, -scores)


def answers_text(result: dict[str, Any]) -> str:
    """The result of scoring against tags."""
    named = [*result["classes"].items(), ("(any class)", result["any"])]
    rows = [[name, *map(figures.get, _ANSWER_COLUMNS)] for name, figures in named]
    headers = ["class", *(key.replace("_", " ") for key in _ANSWER_COLUMNS)]
    table = tabulate(
        rows, headers, floatfmt=("", ".1f", ".2f"), missingval="-", disable_numparse=[0]
    )
    area = "-" if result["AUROC"] is None else f"{result['AUROC']:.1f}"
    return (
        f"{table}\n\nCaught {result['caught']} tags and missed {result['missed']}, with "
        f"{result['false_alarms']} false alarms\nAUROC {area}, on {result['images']} images"
    )
