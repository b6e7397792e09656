"""Class maps, smoothed by the patches' own likeness, and the blobs in them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional as F

from ....structures.boxes import ScoredBoxes
from .patch_classifier import classify_patches

_LIKENESS_TEMPERATURE = 0.1
_SMOOTHING_STEPS = 3
UPSAMPLING = 4
# The shares of a map's peak at which `box_blobs` cuts it, and how likely each is the right one.
_LEVELS = {0.15: 0.85, 0.3: 1.0, 0.5: 0.85}
_MOST_BLOBS = 8  # At each level.
_MASS_POWER = 0.3  # Small, since a light blob is often a small object.


def class_maps(weights: Tensor, features: Tensor, labels: Sequence[int]) -> np.ndarray:
    """Where each of `labels` is. Each patch takes over the scores of patches that look like it.

    Args:
        weights: the patch classifier.
        features: (C, H, W).

    Returns:
        (labels, H, W) probabilities.
    """
    patches = features.flatten(1).T
    maps = classify_patches(weights, patches).T[list(labels)]
    directions = F.normalize(patches, dim=1)
    likeness = ((directions @ directions.T).float() / _LIKENESS_TEMPERATURE).softmax(1)
    for _ in range(_SMOOTHING_STEPS):
        maps = maps @ likeness.T
    return maps.unflatten(1, features.shape[1:]).cpu().numpy()


def upsample(class_map: np.ndarray) -> np.ndarray:
    return cv2.resize(class_map.astype(np.float32), None, fx=UPSAMPLING, fy=UPSAMPLING)


class Blobs(NamedTuple):
    """Regions of a map. Boxes and areas are fractions of the map."""

    boxes: np.ndarray
    masses: np.ndarray  # The map's integral over the region.
    areas: np.ndarray


def find_blobs(class_map: np.ndarray, mask: np.ndarray) -> Blobs:
    """The connected regions of `mask`, heaviest first."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    masses = np.bincount(labels.ravel().astype(int), class_map.ravel())[1:] / class_map.size
    order = np.argsort(-masses, kind="stable")
    stats = stats[1:][order]
    boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]) / np.tile(
        class_map.shape[::-1], 2
    )
    return Blobs(boxes, masses[order], stats[:, 4] / class_map.size)


def box_blobs(heat: np.ndarray, label: int) -> ScoredBoxes:
    """The heaviest blobs of an (H, W) map at several levels, in fractions of the map."""
    fine, found = upsample(heat), []
    for level, belief in _LEVELS.items():
        boxes, masses, _ = (x[:_MOST_BLOBS] for x in find_blobs(fine, fine >= level * fine.max()))
        scores = belief * (masses / max(masses[0], 1e-30)) ** _MASS_POWER
        found.append(ScoredBoxes(boxes, np.full(len(boxes), label), scores))
    return ScoredBoxes.join(found)
