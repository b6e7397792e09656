"""Choosing, from the size of a set's objects, how many patches its images get."""

from collections.abc import Sequence

import numpy as np

from ..structures.boxes import ScoredBoxes, area_xyxy
from ..structures.records import ImageRecord

# Pairs of a typical side in patches, and how many times the patches smaller objects get.
_ENLARGEMENTS = ((2.0, 9), (6.0, 3))
_LEAST_GAIN = 2  # Fewer than so many times the patches are not worth a second pass.


def typical_side(found: ScoredBoxes, record: ImageRecord, patches: int) -> float:
    """The median side in patches of an image's sure boxes, as if they were square."""
    shares = area_xyxy(found.sure().boxes / record.scale)
    return float(np.sqrt(np.median(shares) * patches))


def useful_patches(records: Sequence[ImageRecord], unit: int) -> int:
    """The patches of `unit` pixels that a typical image has. More would show nothing new."""
    return int(np.median([record.width * record.height for record in records]) / unit**2)


def can_enlarge(patches: int, limit: int) -> bool:
    return 0 < _LEAST_GAIN * patches <= limit


def patches_for(sides: Sequence[float], patches: int, limit: int) -> int:
    """How many patches, up to `limit`, suit objects that have these `sides` with `patches`."""
    for largest_side, factor in _ENLARGEMENTS:
        if len(sides) and np.median(sides) < largest_side:
            return min(patches * factor, limit)
    return patches
