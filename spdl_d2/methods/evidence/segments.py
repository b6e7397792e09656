"""An image as a few segments: clusters of patches that look alike."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...utils.spool import Spool

Segments = Sequence[np.ndarray]  # Of N images, (S, C) each. A large set's do not fit in memory.
_GRID = 4  # The clusters start as the cells of a square grid with so many on a side.
_ITERATIONS = 5
_SHRINKAGE = 0.5  # Of the mean variance. It keeps whitening from enlarging mere noise.
IMAGES_AT_ONCE = 1024


def pool_segments(features: Tensor) -> np.ndarray:
    """(S, C) float16: the unit directions of k-means clusters of a (C, H, W) map."""
    patches = features.flatten(1).T.float()
    centers = F.adaptive_avg_pool2d(features.float().cpu(), _GRID).flatten(1).T.to(patches.device)
    for _ in range(_ITERATIONS):
        nearest = (patches @ F.normalize(centers, dim=1).T).argmax(1)
        members = F.one_hot(nearest, len(centers)).float().T
        centers = torch.where(members.any(1, keepdim=True), members @ patches, centers)
    return F.normalize(centers, dim=1).half().cpu().numpy()


def in_parts(segments: Iterable[np.ndarray]) -> Iterator[Tensor]:
    """(n, S, C) float32, for some images at a time."""
    remaining = iter(segments)
    while part := list(islice(remaining, IMAGES_AT_ONCE)):
        yield torch.from_numpy(np.stack(part)).float()


def whiten(segments: Segments) -> Segments:
    """Unit directions, with what all images have in common played down."""
    count = len(segments) * len(segments[0])
    mean = torch.stack([part.sum((0, 1)) for part in in_parts(segments)]).sum(0) / count
    covariance = torch.zeros(len(mean), len(mean))
    for part in in_parts(segments):
        centered = (part - mean).flatten(0, 1)
        covariance += centered.T @ centered / count
    variances, axes = torch.linalg.eigh(covariance)
    axes = axes / (variances + _SHRINKAGE * variances.mean()).clamp(min=1e-9).sqrt()
    parts = (F.normalize((x - mean) @ axes, dim=2).half().numpy() for x in in_parts(segments))
    return Spool(image for part in parts for image in part)
