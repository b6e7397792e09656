"""An image as a few segments: clusters of patches that look alike."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

_GRID = 4  # The clusters start as the cells of a square grid with so many on a side.
_ITERATIONS = 5
_SHRINKAGE = 0.5  # Of the mean variance. It keeps whitening from enlarging mere noise.
_IMAGES_AT_ONCE = 1024


def pool_segments(features: Tensor) -> Tensor:
    """(S, C) float16 on the CPU: the unit directions of k-means clusters of a (C, H, W) map."""
    patches = features.flatten(1).T.float()
    centers = F.adaptive_avg_pool2d(features.float().cpu(), _GRID).flatten(1).T.to(patches.device)
    for _ in range(_ITERATIONS):
        nearest = (patches @ F.normalize(centers, dim=1).T).argmax(1)
        members = F.one_hot(nearest, len(centers)).float().T
        centers = torch.where(members.any(1, keepdim=True), members @ patches, centers)
    return F.normalize(centers, dim=1).half().cpu()


def in_parts(values: Tensor) -> Iterator[Tensor]:
    """The rows in float32, some at a time, so that a large set is never copied whole."""
    return (part.float() for part in values.split(_IMAGES_AT_ONCE))


def whiten(segments: Tensor) -> Tensor:
    """(N, S, C) unit directions, with what all images have in common played down."""
    count = segments.shape[0] * segments.shape[1]
    mean = torch.stack([part.sum((0, 1)) for part in in_parts(segments)]).sum(0) / count
    covariance = torch.zeros(len(mean), len(mean))
    for part in in_parts(segments):
        centered = (part - mean).flatten(0, 1)
        covariance += centered.T @ centered / count
    variances, axes = torch.linalg.eigh(covariance)
    axes = axes / (variances + _SHRINKAGE * variances.mean()).clamp(min=1e-9).sqrt()
    return torch.cat([F.normalize((x - mean) @ axes, dim=2).half() for x in in_parts(segments)])
