"""Scoring whole images' answers against tags: is a class there, wherever it may be?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from ..structures.records import ImageRecord, group_numbers
from .metrics import mean_or_none


def auroc(scores: np.ndarray, is_present: np.ndarray) -> float | None:
    """In per cent, how often an image with the class outscores one without. A tie counts half."""
    present, absent = is_present.sum(), (~is_present).sum()
    if not (present and absent):
        return None
    wins = rankdata(scores)[is_present].sum() - present * (present + 1) / 2
    return float(100 * wins / (present * absent))


def by_group(values: np.ndarray, records: Sequence[ImageRecord]) -> np.ndarray:
    """The images' (N, K) values, with one row of the highest for frames that share their tags."""
    shared = group_numbers([x if x.shares_tags else replace(x, group="") for x in records])
    highest = values.copy()
    np.maximum.at(highest, shared, values)
    return highest[np.unique(shared)]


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
    found = (scores >= thresholds) & (scores > 0)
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
