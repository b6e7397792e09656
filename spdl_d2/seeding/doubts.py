"""What a run took each class for, whether it could tell, and which image would settle it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..runs.extents import ClassExtent, ExtentExample
from ..structures.boxes import iou_xyxy
from ..structures.records import ImageRecord
from .choose import READINGS, Weights
from .cues import holds, objectness
from .pool import Pool

_CLEAR_OBJECTNESS = 0.55
_USUALLY = 0.5  # A share of a class's images.
_NEARLY_ALWAYS = 0.8  # A tag that so many of the images have says little about what it means.
_SAME_IOU = 0.5
_EXAMPLES = 6


class Sighting(NamedTuple):
    """One tag in one image.

    Attributes:
        clarity: the objectness of the chosen box.
        is_part: whether that box lies in a clear, larger object.
        has_rival: whether the other reading of the tag gives another box, and a clear one.
    """

    example: ExtentExample
    clarity: float
    is_part: bool
    has_rival: bool


def sight(record: ImageRecord, pool: Pool, tag: int, fit: np.ndarray, weights: Weights) -> Sighting:
    chosen, part, whole = (
        weights.updated(changes).scores(pool, tag, fit).argmax()
        for changes in ({}, READINGS["part"], READINGS["whole"])
    )
    clarity, boxes = objectness(pool, tag, weights.trust), pool.boxes
    is_clear = clarity >= _CLEAR_OBJECTNESS
    is_other = iou_xyxy(boxes, boxes[[chosen]])[:, 0] < _SAME_IOU
    return Sighting(
        ExtentExample(record.name, boxes[part].tolist(), boxes[whole].tolist()),
        float(clarity[chosen]),
        bool(holds(boxes[is_clear], boxes[[chosen]]).any()),
        bool((is_clear & is_other)[[part, whole]].any()),
    )


def judge_extent(name: str, sightings: Sequence[Sighting], tagged_share: float) -> ClassExtent:
    """`tagged_share` is the share of all images that have the tag."""
    is_part = np.mean([x.is_part for x in sightings]) >= _USUALLY
    doubts = {
        "No clear object stands out in its images.": np.median([x.clarity for x in sightings])
        < _CLEAR_OBJECTNESS,
        "Nearly every image has this tag, so the tags say little about what it means.": tagged_share
        >= _NEARLY_ALWAYS,
        "Tags cannot tell whether an object is meant, or a part of it.": is_part
        or np.mean([x.has_rival for x in sightings]) >= _USUALLY,
    }
    doubt = next((reason for reason, applies in doubts.items() if applies), "")

    def differs(x: ExtentExample) -> bool:
        return bool(holds(np.array([x.whole]), np.array([x.part])).all())

    # Where the two readings differ, a box teaches most. Of those, the clearest come first.
    ranked = sorted(sightings, key=lambda x: (not differs(x.example), -x.clarity))
    examples = [x.example for x in ranked[:_EXAMPLES]]
    reason = doubt or "It is a clear object."
    return ClassExtent(name, "part" if is_part else "whole", bool(doubt), examples, reason)
