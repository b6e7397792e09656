"""Selective Search in its fast mode: two colour spaces, two scales, two similarity mixes."""

import cv2
import numpy as np
from numba import njit

from .grouping import describe_regions, group_regions, pixel_bins
from .segmentation import segment, sorted_edges

VERSION = 1  # Part of the cache key: raise it with any change to the boxes.
WORKING_SIDE = 400
MAX_BOXES = 2000
_MIN_SIDE = 12  # At the working size; 15 pixels in a VOC image.
_SCALES = (50, 100)
_DUPLICATE_IOU = 0.85


def selective_search(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """(N, 4) float32 xyxy boxes, best first, for an RGB image. The same on every call.

    Boxes are in the frame `width` by `height`, of which `image` may be a reduced copy.
    """
    scale = WORKING_SIDE / max(width, height)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    hierarchies = []
    for conversion in (cv2.COLOR_RGB2HSV_FULL, cv2.COLOR_RGB2Lab):
        converted = cv2.cvtColor(image, conversion)
        smooth = cv2.GaussianBlur(converted.astype(np.float32), (0, 0), 0.7)
        edges, weights = sorted_edges(smooth)
        bins = pixel_bins(converted, cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1))
        for k in _SCALES:
            regions = describe_regions(segment(edges, weights, size[1], size[0], k, k), bins)
            hierarchies += [group_regions(*regions, colour) for colour in (True, False)]
    # The paper's order: depth in the hierarchy times a random number.
    depths = np.concatenate([np.arange(len(boxes), 0, -1) for boxes in hierarchies])
    order = np.argsort(depths * np.random.RandomState(0).rand(len(depths)), kind="stable")
    boxes = np.concatenate(hierarchies)[order].astype(np.float32)
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2] >= np.minimum(_MIN_SIDE, size)).all(axis=1)]
    to_frame = np.array([width / size[0], height / size[1]] * 2)
    return (_drop_near_duplicates(boxes) * to_frame).astype(np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _drop_near_duplicates(boxes: np.ndarray) -> np.ndarray:
    """Greedy suppression: it buys more recall from the same number of boxes."""
    kept = np.empty((5, MAX_BOXES), np.float32)
    zero, limit = np.float32(0), np.float32(_DUPLICATE_IOU)
    count = 0
    for x1, y1, x2, y2 in boxes:
        area = (x2 - x1) * (y2 - y1)
        duplicates = 0
        for other in range(count):
            across = max(min(x2, kept[2, other]) - max(x1, kept[0, other]), zero)
            shared = across * max(min(y2, kept[3, other]) - max(y1, kept[1, other]), zero)
            duplicates += shared > limit * (area + kept[4, other] - shared)
        if not duplicates:
            kept[:, count] = x1, y1, x2, y2, area
            count += 1
            if count == MAX_BOXES:
                break
    return kept[:4, :count].T.copy()
