"""One box for each peak of a class map: the seed boxes of small objects and crowds."""

from collections.abc import Iterator

import cv2
import numpy as np

from ....structures.boxes import ScoredBoxes
from .blobs import UPSAMPLING, upsample

_FLOOR = 0.3  # Of the map's highest value. Nothing lower is part of an object.
# Of a blob's own peak: where its edge lies, and how low a pass between two objects must dip.
_EDGE = 0.6
_DIP = 0.8
_LEVEL_STEP = 0.05
_SURE_PEAK = 0.5  # Of the map's highest value. A lower peak is ignored.
_AREA_POWER = 0.1  # Small, so that size only decides between peaks of about one height.
_PATCH_AREA = UPSAMPLING**2


def _components(heights: np.ndarray, level: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each connected region at or above `level`: its x and y, and its heights, zero around it."""
    mask = (heights >= level).astype(np.uint8)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    for label in range(1, count):
        x, y, width, height = stats[label, :4]
        window = np.s_[y : y + height, x : x + width]
        yield np.array([x, y]), heights[window] * (labels[window] == label)


def _splitting_level(heights: np.ndarray, edge: float) -> float | None:
    """The lowest level at which a blob falls into two parts of a patch or more, if any."""
    peak = heights.max()
    for level in np.arange(edge, _DIP * peak, _LEVEL_STEP * peak)[1:]:
        areas = [np.count_nonzero(part) for _, part in _components(heights, level)]
        if sum(area >= _PATCH_AREA for area in areas) > 1:
            return level
    return None


def _peaks(heights: np.ndarray, level: float, origin: np.ndarray) -> Iterator[list[float]]:
    """x1, y1, x2, y2, the highest value and the area of each object above `level`."""
    for corner, blob in _components(heights, level):
        start, edge = origin + corner, max(level, _EDGE * blob.max())
        if split := _splitting_level(blob, edge):
            yield from _peaks(blob, split, start)
        else:
            points = start + np.argwhere(blob >= edge)[:, ::-1]
            yield [*points.min(0), *(points.max(0) + 1), blob.max(), len(points)]


def box_peaks(class_map: np.ndarray, label: int) -> ScoredBoxes:
    """The objects in one class's (H, W) map, in fractions of the map. One at least is sure."""
    heights = upsample(class_map) + 1e-20
    heights /= heights.max()
    found = np.array(list(_peaks(heights, _FLOOR, np.zeros(2))))
    boxes, peaks, areas = found[:, :4] / np.tile(heights.shape[::-1], 2), found[:, 4], found[:, 5]
    scores = peaks * (areas / areas.max()) ** _AREA_POWER
    doubtful = (areas < _PATCH_AREA) | (scores < _SURE_PEAK)
    ignore = doubtful & (scores < scores.max())
    return ScoredBoxes(boxes, np.full(len(boxes), label), scores, ignore=ignore)
