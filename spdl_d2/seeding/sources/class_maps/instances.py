"""From a class map to one box per object, by normalised cuts (Shi and Malik)."""

from collections.abc import Sequence

import numpy as np
import torch

from .blobs import Blobs, find_blobs, upsample

# The first of each is the likeliest.
_THRESHOLDS = (0.45, 0.3, 0.6)  # Of the map's peak.
_MAX_CUTS = (0.14, 0.0, 0.3)  # The highest cost at which a region is still cut in two.
CANDIDATES_PER_OBJECT = len(_THRESHOLDS) * len(_MAX_CUTS)
_TEMPERATURE = 0.095
_MAX_DEPTH = 4
_MIN_PATCHES = 6
_SMALLEST_PART = 20  # No cut leaves less than one in so many of the patches.
_FRAGMENT_SHARE = 0.3  # Of the heaviest fragment's mass.


def cheapest_cut(affinity: np.ndarray, smallest: int) -> tuple[float, list[np.ndarray]]:
    """The best normalised cut along the graph's second eigenvector: its cost and its two sides."""
    degrees = affinity.sum(1) + 1e-9
    scale = degrees**-0.5
    normalised = torch.tensor(affinity * scale * scale[:, None], dtype=torch.float32)
    order = np.argsort(torch.linalg.eigh(normalised).eigenvectors[:, -2].numpy() * scale)
    volumes = degrees[order].cumsum()
    cuts = volumes - 2 * np.tril(affinity[np.ix_(order, order)], -1).sum(1).cumsum()
    last = np.arange(smallest - 1, len(order) - smallest)
    costs = cuts[last] * (1 / volumes[last] + 1 / (volumes[-1] - volumes[last]))
    return costs.min(), np.split(order, [last[costs.argmin()] + 1])


def normalised_cuts(
    affinity: np.ndarray, limits: Sequence[float], smallest: int, depth: int = _MAX_DEPTH
) -> list[list[np.ndarray]]:
    """For each limit, the parts left by cutting again and again while a cut costs less."""
    whole = [np.arange(len(affinity))]
    if len(affinity) >= 2 * smallest and depth:
        cost, sides = cheapest_cut(affinity, smallest)
        if cost < max(limits):
            below = [
                normalised_cuts(affinity[np.ix_(x, x)], limits, smallest, depth - 1) for x in sides
            ]
            return [
                [
                    side[part]
                    for side, cuts in zip(sides, below, strict=True)
                    for part in cuts[index]
                ]
                if limit and cost < limit
                else whole
                for index, limit in enumerate(limits)
            ]
    return [whole] * len(limits)


def _partitions(patches: np.ndarray, same_object: np.ndarray) -> list[list[np.ndarray]]:
    affinity = np.exp(same_object[np.ix_(patches, patches)].astype(float) / _TEMPERATURE)
    np.fill_diagonal(affinity, 0)
    scale = (affinity.sum(1) + 1e-9) ** -0.5  # Or dense regions would outweigh thin ones.
    smallest = max(_MIN_PATCHES, len(patches) // _SMALLEST_PART)
    cuts = normalised_cuts(affinity * scale * scale[:, None], _MAX_CUTS, smallest)
    return [[patches[part] for part in parts] for parts in cuts]


def _box_parts(class_map: np.ndarray, threshold: float, parts: Sequence[np.ndarray]) -> Blobs:
    fine = upsample(class_map)
    mask = fine >= min(threshold, fine.max())
    members = [np.isin(np.arange(class_map.size), part).reshape(class_map.shape) for part in parts]
    owners = np.stack([upsample(member) for member in members]).argmax(0)
    objects = []
    for owner in np.unique(owners[mask]):
        # Something in front can cut an object into fragments; stray specks are dropped.
        boxes, masses, areas = find_blobs(fine, mask & (owners == owner))
        kept = masses >= _FRAGMENT_SHARE * masses[0]
        box = [*boxes[kept, :2].min(0), *boxes[kept, 2:].max(0)]
        objects.append((box, masses[kept].sum(), areas[kept].sum()))
    return Blobs(*map(np.array, zip(*objects, strict=True)))


def find_objects(class_map: np.ndarray, same_object: np.ndarray | None) -> list[Blobs]:
    """Several ways to box the objects in one class's (H, W) map, the likeliest first.

    Without `same_object`, the (patches, patches) instance affinity, each connected region is one
    object.
    """
    candidates = []
    for threshold in np.array(_THRESHOLDS) * class_map.max():
        if same_object is None:
            fine = upsample(class_map)
            candidates.append(find_blobs(fine, fine >= min(threshold, fine.max())))
        else:
            partitions = _partitions(np.flatnonzero(class_map >= threshold), same_object)
            candidates += [_box_parts(class_map, threshold, parts) for parts in partitions]
    return candidates
