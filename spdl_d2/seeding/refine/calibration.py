"""What verified boxes teach about the seed boxes of the other images.

On a verified image both kinds of boxes exist. Comparing them shows, for each class, by how much
its seed boxes are too large or too small, and whether they can be trusted at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...structures.boxes import ScoredBoxes, iou_xyxy
from ...structures.records import ImageRecord

_SAME_OBJECT_IOU = 0.3
_CORRECT_IOU = 0.5
# As if so many more images had shown no error, which keeps one or two from deciding.
_PRIOR_IMAGES = 2
_FEWEST_IMAGES = 3  # With fewer, a class's seed boxes keep their trust.
_TRUSTED_PRECISION = 0.5


@dataclass(frozen=True)
class SeedCalibration:
    """
    Attributes:
        shifts: (K, 4), how far to move x1, y1, x2 and y2, in the box's own widths and heights.
        trusted: (K,), False for a class whose seed boxes are mostly wrong.
    """

    shifts: np.ndarray
    trusted: np.ndarray

    def resize(self, seeds: ScoredBoxes, record: ImageRecord) -> ScoredBoxes:
        moved = seeds.boxes + self.shifts[seeds.classes] * _sides(seeds.boxes)
        return replace(seeds, boxes=moved.clip(0, record.scale))

    def apply(self, seeds: ScoredBoxes, record: ImageRecord) -> ScoredBoxes:
        """An image's seed boxes, resized. Those of untrusted classes become boxes to ignore."""
        ignore = seeds.ignore | ~self.trusted[seeds.classes]
        return self.resize(seeds, record).with_fields(ignore=ignore)


def _sides(boxes: np.ndarray) -> np.ndarray:
    """(N, 4): width, height, width, height."""
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)


def _match(seeds: ScoredBoxes, given: ScoredBoxes) -> tuple[np.ndarray, np.ndarray]:
    """For each seed box, its best IoU with a given box of its class, and that box."""
    ious = iou_xyxy(seeds.boxes, given.boxes) * (seeds.classes[:, None] == given.classes)
    return ious.max(axis=1), given.boxes[ious.argmax(axis=1)]


def _worth(image_of_box: np.ndarray) -> float:
    """How many images some boxes are worth. The n of one image err alike, and count as sqrt(n)."""
    return float(np.sqrt(np.bincount(image_of_box)).sum())


def calibrate(
    seeds: Sequence[ScoredBoxes], records: Sequence[ImageRecord], num_classes: int
) -> SeedCalibration:
    """Compare the `seeds` of those `records` that have verified boxes with these boxes."""
    images = [
        (found.without_candidates().sure(), record.verified, record)
        for found, record in zip(seeds, records, strict=True)
        if record.verified is not None and len(record.verified)
    ]
    calibration = SeedCalibration(np.zeros((num_classes, 4)), np.ones(num_classes, bool))
    if not images:
        return calibration
    compared = ScoredBoxes.join([found for found, _, _ in images])
    matches = [_match(found, given) for found, given, _ in images]
    ious, targets = (np.concatenate(column) for column in zip(*matches, strict=True))
    errors = (targets - compared.boxes) / _sides(compared.boxes)
    image_of_box = np.repeat(range(len(images)), [len(found) for found, _, _ in images])
    for label in np.unique(compared.classes):
        own = (compared.classes == label) & (ious > _SAME_OBJECT_IOU)
        if worth := _worth(image_of_box[own]):
            shrinkage = worth / (worth + _PRIOR_IMAGES)
            calibration.shifts[label] = shrinkage * np.median(errors[own], axis=0)

    resized = [
        _match(calibration.resize(found, record), given)[0] for found, given, record in images
    ]
    is_correct = np.concatenate(resized) >= _CORRECT_IOU
    for label in np.unique(compared.classes):
        own = compared.classes == label
        is_judged = _worth(image_of_box[own]) >= _FEWEST_IMAGES
        calibration.trusted[label] = not is_judged or is_correct[own].mean() >= _TRUSTED_PRECISION
    return calibration
