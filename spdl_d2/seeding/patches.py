"""Class maps from tags: a linear classifier of patches, smoothed by the patches' own affinity."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..utils.threads import progress

_LAST_SHARE = 0.02
_NARROWING = 2 / 3  # Of the steps.
# Short and slow on purpose: trained to convergence, it finds only the most telling part.
_LEARNING_RATE = 6e-4
_FEATURE_SCALE = 2.4  # Features are brought to this RMS, DINOv2's, for which the rate was chosen.
_AFFINITY_TEMPERATURE = 0.1
UPSAMPLING = 4


def patch_rows(features: Tensor) -> Tensor:
    """(C, H, W) as (H * W, C)."""
    return features.flatten(1).T


def train_patch_classifier(
    features_of: Callable[[int], Tensor],
    tags: Sequence[Sequence[int]],
    classes: int,
    steps: int,
    first_share: float,
    random: np.random.Generator,
) -> Tensor:
    """(classes + 1, C + 1) weights and biases, with the background last.

    An image's score for a class is the mean probability of its top patches. The loss is binary
    cross-entropy against the tags, with the background always present. The top narrows from
    `first_share` of the patches: a wide one teaches whole bodies, which a few similar classes
    would otherwise lose to the background, and a narrow one sheds the surroundings.
    """
    examples = [patch_rows(features_of(i)).float() for i in random.integers(len(tags), size=16)]
    scale = _FEATURE_SCALE / torch.cat(examples).square().mean().sqrt().clamp(min=1e-6)
    weights = nn.Parameter(examples[0].new_zeros(classes + 1, examples[0].shape[1] + 1))
    scaling = F.pad(scale.expand(weights.shape[1] - 1), (0, 1), value=1)
    optimizer = torch.optim.AdamW([weights])
    for step in progress(range(steps), "Patch classifier", steps):
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * math.cos(math.pi / 2 * step / steps) ** 2
        optimizer.zero_grad()
        share = first_share * (_LAST_SHARE / first_share) ** min(step / steps / _NARROWING, 1)
        for index in random.integers(len(tags), size=min(max(32, classes), 256)):
            probabilities = _classify(weights * scaling, patch_rows(features_of(index)))
            top = probabilities.topk(math.ceil(share * probabilities.shape[1])).values
            present = top.new_zeros(classes + 1)
            present[[*tags[index], classes]] = 1
            F.binary_cross_entropy(top.mean(1).clamp(1e-6, 1 - 1e-6), present).backward()
        optimizer.step()
    return (weights * scaling).detach()


def _classify(weights: Tensor, rows: Tensor) -> Tensor:
    """(classes + 1, patches) probabilities."""
    return ((weights[:, :-1].to(rows.dtype) @ rows.T).float() + weights[:, -1:]).softmax(0)


def class_maps(weights: Tensor, features: Tensor, labels: Sequence[int]) -> np.ndarray:
    """(labels, H, W). Each patch takes over the scores of patches that look like it."""
    rows = patch_rows(features)
    maps = _classify(weights, rows)[list(labels)]
    unit = F.normalize(rows, dim=1)
    affinity = ((unit @ unit.T).float() / _AFFINITY_TEMPERATURE).softmax(1)
    for _ in range(3):
        maps = maps @ affinity.T
    return maps.unflatten(1, features.shape[1:]).cpu().numpy()


def upsample(plane: np.ndarray) -> np.ndarray:
    return cv2.resize(plane.astype(np.float32), None, fx=UPSAMPLING, fy=UPSAMPLING)


class Blobs(NamedTuple):
    """Regions of a map. Boxes and areas are fractions of the map."""

    boxes: np.ndarray
    masses: np.ndarray  # The map's integral over the region.
    areas: np.ndarray


def find_blobs(plane: np.ndarray, mask: np.ndarray) -> Blobs:
    """The connected regions of `mask`, heaviest first."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    masses = np.bincount(labels.ravel().astype(int), plane.ravel())[1:] / plane.size
    order = np.argsort(-masses, kind="stable")
    stats = stats[1:][order]
    boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]) / np.tile(plane.shape[::-1], 2)
    return Blobs(boxes, masses[order], stats[:, 4] / plane.size)
