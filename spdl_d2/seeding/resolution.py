"""Choosing, from the size of a set's objects, how many patches its images get."""

from collections.abc import Sequence

import numpy as np

from ..boxes import area_xyxy
from ..data.records import ImageRecord
from .blobs import find_blobs, upsample

_OBJECT_LEVEL = 0.55  # Of a class map's peak.
# Pairs of a median side in patches, and the enlargement that objects below it call for.
_ZOOMS = ((2.0, 3), (4.0, 2))
_LEAST_GAIN = 2  # Fewer than so many times the patches are not worth a second pass.


def blob_side(class_map: np.ndarray) -> float:
    """The side of the map's heaviest blob, as if its box were square, in patches."""
    fine = upsample(class_map)
    boxes = find_blobs(fine, fine >= _OBJECT_LEVEL * fine.max()).boxes
    return float(np.sqrt(area_xyxy(boxes)[0] * class_map.size))


def useful_patches(records: Sequence[ImageRecord], unit: int) -> int:
    """The patches of `unit` pixels that a typical image has. More would show nothing new."""
    return int(np.median([record.width * record.height for record in records]) / unit**2)


def can_enlarge(patches: int, limit: int) -> bool:
    return 0 < _LEAST_GAIN * patches <= limit


def patches_for(sides: Sequence[float], patches: int, limit: int) -> int:
    """How many patches, up to `limit`, suit objects that have these `sides` with `patches`."""
    for largest_side, zoom in _ZOOMS:
        if len(sides) and np.median(sides) < largest_side:
            return min(patches * zoom**2, limit)
    return patches
