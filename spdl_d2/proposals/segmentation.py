"""Graph-based segmentation (Felzenszwalb and Huttenlocher), where Selective Search starts."""

import numpy as np
from numba import njit

_STEPS_PER_UNIT = 8  # Edge weights are rounded to this fraction so that a counting sort serves.
_WEIGHT_STEPS = 442 * _STEPS_PER_UNIT  # The longest distance between 8-bit colours is 441.7.


@njit(cache=True, nogil=True)
def sorted_edges(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges to the right and lower neighbours of an (H, W, 3) float image, lightest first.

    Returns each edge as `2 * pixel + is_vertical`, and its weight.
    """
    height, width = image.shape[:2]
    steps = np.full(2 * height * width, -1, np.int16)
    counts = np.zeros(_WEIGHT_STEPS + 1, np.int32)
    for y in range(height):
        for x in range(width):
            for vertical in range(2):
                y2, x2 = y + vertical, x + 1 - vertical
                if y2 < height and x2 < width:
                    squared = np.float32(0)
                    for channel in range(3):
                        squared += (image[y, x, channel] - image[y2, x2, channel]) ** 2
                    step = int(np.sqrt(squared) * _STEPS_PER_UNIT)
                    steps[2 * (y * width + x) + vertical] = step
                    counts[step + 1] += 1
    starts = np.cumsum(counts)
    edges = np.empty(starts[-1], np.int32)
    weights = np.empty(starts[-1], np.float32)
    for edge, step in enumerate(steps):
        if step >= 0:
            edges[starts[step]] = edge
            weights[starts[step]] = step / _STEPS_PER_UNIT
            starts[step] += 1
    return edges, weights


@njit(cache=True, nogil=True, inline="always")
def find_root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@njit(cache=True, nogil=True)
def segment(
    edges: np.ndarray, weights: np.ndarray, height: int, width: int, k: float, min_size: int
) -> np.ndarray:
    """(H, W) region labels, numbered from 0. A larger `k` gives larger regions."""
    parent = np.arange(height * width, dtype=np.int32)
    size = np.ones(height * width, np.int32)
    tolerance = np.full(height * width, k, np.float32)
    remaining = np.arange(len(edges), dtype=np.int32)
    count = len(edges)
    for absorbing_small in (False, True):
        kept = 0
        for index in remaining[:count]:
            pixel = edges[index] >> 1
            a = find_root(parent, pixel)
            b = find_root(parent, pixel + (width if edges[index] & 1 else 1))
            if a == b:
                continue
            if absorbing_small:
                joins = min(size[a], size[b]) < min_size
            else:
                joins = weights[index] <= min(tolerance[a], tolerance[b])
            if joins:
                if size[a] < size[b]:
                    a, b = b, a
                parent[b] = a
                size[a] += size[b]
                tolerance[a] = weights[index] + k / size[a]
            else:
                remaining[kept] = index
                kept += 1
        count = kept
    labels = np.full(height * width, -1, np.int32)
    regions = 0
    for pixel in range(height * width):
        root = find_root(parent, pixel)
        if labels[root] < 0:
            labels[root] = regions
            regions += 1
        labels[pixel] = labels[root]
    return labels.reshape(height, width)
