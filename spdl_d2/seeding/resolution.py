"""Choosing, from the size of a set's objects, how many patches its images get."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord

# Pairs of a typical side in patches, and how many times the patches smaller objects get.
_ENLARGEMENTS = ((1.25, 9), (4.75, 3))
_SEED_QUANTILE = 0.25
_LEAST_GAIN = 2  # Fewer than so many times the patches are not worth a second pass.
# A transformer sees a small object better enlarged, even with no new pixels: up to twice a side.
# Time grows with the patches, so enlarging stops at so many.
_MOST_UPSCALING, _MOST_UPSCALED_PATCHES = 4, 1800


def typical_side(
    images: Iterable[tuple[ScoredBoxes, ImageRecord]], patches: int, *, given: bool
) -> float:
    """The longer side, in patches, of a typical sure box; infinite if there is none.

    It is the median of `given` boxes. Seed boxes miss the smallest objects, so a lower quantile of
    theirs stands for it.
    """
    sides = []
    for found, record in images:
        boxes = found.without_candidates().sure().boxes
        in_patches = np.sqrt(patches / (record.width * record.height))
        sides += ((boxes[:, 2:] - boxes[:, :2]).max(axis=1) * in_patches).tolist()
    return float(np.quantile(sides, 0.5 if given else _SEED_QUANTILE)) if sides else np.inf


def useful_patches(records: Sequence[ImageRecord], unit: int) -> int:
    """The most patches of `unit` pixels that still help with a typical image."""
    own = np.median([record.width * record.height for record in records]) / unit**2
    return int(max(own, min(_MOST_UPSCALING * own, _MOST_UPSCALED_PATCHES)))


def can_enlarge(patches: int, limit: int) -> bool:
    return 0 < _LEAST_GAIN * patches <= limit


def patches_for(side: float, patches: int, limit: int) -> int:
    """How many patches, up to `limit`, suit objects that have this `side` with `patches`."""
    for largest_side, factor in _ENLARGEMENTS:
        if side < largest_side:
            return min(patches * factor, limit)
    return patches
