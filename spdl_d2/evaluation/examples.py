"""The few images of an evaluation that the report shows, with the true boxes beside ours."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..structures.boxes import area_xyxy
from ..structures.records import ImageRecord
from .outcomes import Outcome

_PER_CLASS = 3
_WORST = 6


class _Mistake(NamedTuple):
    severity: float
    label: int
    image: int
    row: int


def evenly_spaced(ranked: Sequence[int], count: int) -> list[int]:
    """The middles of `count` equal parts of a ranking: a fair sample, not its best or worst."""
    count = min(count, len(ranked))
    return [ranked[int((part + 0.5) * len(ranked) / count)] for part in range(count)]


def _worst(mistakes: list[_Mistake]) -> list[_Mistake]:
    """Each class's worst, then each one's second worst, and so on; no image twice."""
    seen: Counter[int] = Counter()
    turns = []
    for mistake in sorted(mistakes, reverse=True):
        turns.append((seen[mistake.label], mistake))
        seen[mistake.label] += 1
    by_image: dict[int, _Mistake] = {}
    for _, mistake in sorted(turns, key=lambda turn: turn[0]):
        by_image.setdefault(mistake.image, mistake)
    return list(by_image.values())[:_WORST]


def _example(record: ImageRecord, outcome: Outcome, label: int, **more: Any) -> dict[str, Any]:
    found, truth = outcome.found, outcome.truth
    return {
        "name": record.name,
        "file_name": record.file_name,
        "digest": record.digest,
        "width": record.width,
        "height": record.height,
        "label": label,
        "found": {
            "boxes": found.boxes.astype(float).round(1).tolist(),
            "classes": found.classes.tolist(),
            "scores": found.scores.astype(float).round(3).tolist(),
        },
        "true": {"boxes": truth.boxes.round(1).tolist(), "classes": truth.classes.tolist()},
        **more,
    }


def choose_examples(
    records: Sequence[ImageRecord], outcomes: Sequence[Outcome]
) -> dict[str, list[dict[str, Any]]]:
    """A fair sample of each class, the largest missed objects, and the surest false alarms."""
    holders: dict[int, list[int]] = {}
    misses, alarms = [], []
    for image, (record, outcome) in enumerate(zip(records, outcomes, strict=True)):
        found, truth = outcome.found, outcome.truth
        for label in np.unique(truth.classes[~truth.difficult]).tolist():
            holders.setdefault(label, []).append(image)
        shares = area_xyxy(truth.boxes) / (record.width * record.height)
        for row in np.flatnonzero(outcome.missed).tolist():
            misses.append(_Mistake(shares[row], int(truth.classes[row]), image, row))
        for row in np.flatnonzero(outcome.false_alarm).tolist():
            alarms.append(_Mistake(found.scores[row], int(found.classes[row]), image, row))

    typical = []
    for label, images in sorted(holders.items()):
        f1 = {image: outcomes[image].f1(label) for image in images}
        for image in evenly_spaced(sorted(images, key=f1.__getitem__, reverse=True), _PER_CLASS):
            typical.append(_example(records[image], outcomes[image], label))
    return {
        "typical": typical,
        "misses": [
            _example(records[x.image], outcomes[x.image], x.label, row=x.row)
            for x in _worst(misses)
        ],
        "false_alarms": [
            _example(
                records[x.image],
                outcomes[x.image],
                x.label,
                row=x.row,
                cause=outcomes[x.image].causes()[x.row],
            )
            for x in _worst(alarms)
        ],
    }
