"""Selective Search's hierarchical grouping of regions (Uijlings et al.)."""

import heapq

import numpy as np
from numba import njit

from .segmentation import find_root

_COLOUR_BINS = 25
_TEXTURE_BINS = 32  # 8 gradient directions of 4 strengths.
_COLOUR_END = 3 * _COLOUR_BINS
_BINS = _COLOUR_END + 3 * _TEXTURE_BINS


@njit(cache=True, nogil=True)
def pixel_bins(image: np.ndarray, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """(H, W, 6): each pixel's histogram bin for the colour and the texture of each channel."""
    bins = np.empty((image.shape[0], image.shape[1], 6), np.uint8)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            for channel in range(3):
                colour = image[y, x, channel] * _COLOUR_BINS // 256
                across, down = dx[y, x, channel], dy[y, x, channel]
                direction = 4 * (across < 0) + 2 * (down < 0) + (abs(across) < abs(down))
                size = abs(across) + abs(down)
                texture = 4 * direction + (size > 6) + (size > 24) + (size > 80)
                bins[y, x, channel] = channel * _COLOUR_BINS + colour
                bins[y, x, 3 + channel] = _COLOUR_END + channel * _TEXTURE_BINS + texture
    return bins


@njit(cache=True, nogil=True)
def describe_regions(
    labels: np.ndarray, bins: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Sizes, xyxy boxes, normalised histograms and the (E, 2) touching pairs of the regions."""
    height, width = labels.shape
    count = labels.max() + 1
    sizes = np.zeros(count, np.float32)
    boxes = np.zeros((count, 4), np.int32)
    boxes[:, 0], boxes[:, 1] = width, height
    histograms = np.zeros((count, _BINS), np.float32)
    touching = np.zeros((count, count), np.bool_)
    for y in range(height):
        for x in range(width):
            region = labels[y, x]
            sizes[region] += 1
            boxes[region, 0] = min(boxes[region, 0], x)
            boxes[region, 1] = min(boxes[region, 1], y)
            boxes[region, 2] = max(boxes[region, 2], x + 1)
            boxes[region, 3] = y + 1
            for index in range(6):
                histograms[region, bins[y, x, index]] += 1
            for other in (labels[y, max(x - 1, 0)], labels[max(y - 1, 0), x]):
                if other != region:
                    touching[min(region, other), max(region, other)] = True
    return sizes, boxes, histograms / (3 * sizes.reshape(-1, 1)), np.argwhere(touching)


@njit(cache=True, nogil=True, fastmath=True)
def _similarity(
    a: int, b: int, sizes: np.ndarray, boxes: np.ndarray, histograms: np.ndarray, area: float
) -> float:
    shared = np.float32(0)
    for index in range(histograms.shape[1]):
        shared += min(histograms[a, index], histograms[b, index])
    width = max(boxes[a, 2], boxes[b, 2]) - min(boxes[a, 0], boxes[b, 0])
    height = max(boxes[a, 3], boxes[b, 3]) - min(boxes[a, 1], boxes[b, 1])
    joint = sizes[a] + sizes[b]
    return shared + (1 - joint / area) + (1 - (width * height - joint) / area)


@njit(cache=True, nogil=True)
def group_regions(
    sizes: np.ndarray, boxes: np.ndarray, histograms: np.ndarray, pairs: np.ndarray, colour: bool
) -> np.ndarray:
    """Merge the most similar neighbours until one region is left; all boxes, in order of birth.

    Similarity is texture + size + fill, plus colour if asked for.
    """
    count, area = len(sizes), sizes.sum()
    if count == 1:
        return boxes
    total = 2 * count - 1
    histograms = histograms[:, 0 if colour else _COLOUR_END :]
    histograms = np.concatenate((histograms, histograms[1:]))
    sizes, boxes = np.concatenate((sizes, sizes[1:])), np.concatenate((boxes, boxes[1:]))
    parent = np.arange(total, dtype=np.int32)
    # Neighbours are linked lists through the two ends of each pair, so a merge only relinks them.
    ends = pairs.flatten()
    first, following = np.full(total, -1), np.empty(len(ends), np.int64)
    for end in range(len(ends)):
        following[end], first[ends[end]] = first[ends[end]], end
    heap = [(-_similarity(a, b, sizes, boxes, histograms, area), a, b) for a, b in pairs]
    heapq.heapify(heap)
    last_seen_by = np.zeros(total, np.int64)
    for new in range(count, total):
        _, a, b = heapq.heappop(heap)
        while parent[a] != a or parent[b] != b:  # Pairs of merged regions are dropped lazily.
            _, a, b = heapq.heappop(heap)
        parent[a] = parent[b] = last_seen_by[new] = new
        sizes[new] = sizes[a] + sizes[b]
        for side in range(2):
            boxes[new, side] = min(boxes[a, side], boxes[b, side])
            boxes[new, 2 + side] = max(boxes[a, 2 + side], boxes[b, 2 + side])
        share = sizes[a] / sizes[new]
        for index in range(histograms.shape[1]):
            gap = histograms[a, index] - histograms[b, index]
            histograms[new, index] = histograms[b, index] + share * gap
        for end in (first[a], first[b]):
            while end >= 0:
                after, other = following[end], find_root(parent, ends[end ^ 1])
                if last_seen_by[other] != new:
                    last_seen_by[other] = new
                    following[end], first[new] = first[new], end
                    similarity = _similarity(new, other, sizes, boxes, histograms, area)
                    heapq.heappush(heap, (-similarity, new, other))
                end = after
    return boxes
