"""How the teacher's backbone sees each place of an image. The small detector learns to say that.

A few hundred boxes teach a network little. These targets teach it at every cell.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional as F

from ..data.features import FeatureStore
from ..inference.detector import load_detector
from ..modeling.small import LOOK_CHANNELS
from ..runs.folder import ModelFolder
from ..structures.records import ImageRecord
from ..utils.cache import Cache
from ..utils.threads import progress

# An image's (H, W, LOOK_CHANNELS) unit vectors, or zeros where there is nothing to learn.
Looks = Callable[[ImageRecord], np.ndarray]

_SAMPLED_IMAGES, _SAMPLED_CELLS = 200, 100  # For the principal components; the cells of each.


def no_looks(record: ImageRecord) -> np.ndarray:
    return np.zeros((1, 1, LOOK_CHANNELS), np.float16)


def teacher_looks(teacher: ModelFolder, records: Sequence[ImageRecord]) -> Looks:
    """Its features' principal components. A stock detector keeps its features to itself."""
    model = load_detector(teacher).model
    if model.is_stock:
        return no_looks
    store = FeatureStore(model, Cache(teacher.config().SPDL.CACHE_LIMIT_GB))
    level, random = next(iter(model.strides)), np.random.default_rng(0)

    def cells(record: ImageRecord) -> torch.Tensor:
        return store(record)[level].permute(1, 2, 0).float().cpu()

    sampled = [records[x] for x in random.permutation(len(records))[:_SAMPLED_IMAGES]]
    rows = (cells(record).flatten(0, 1) for record in progress(sampled, "Looks", len(sampled)))
    sample = torch.cat([x[random.permutation(len(x))[:_SAMPLED_CELLS]] for x in rows])
    mean, axes = sample.mean(0), torch.linalg.eigh(sample.T.cov()).eigenvectors.flip(1)
    axes = F.pad(axes, (0, LOOK_CHANNELS))[:, :LOOK_CHANNELS]
    return lambda record: F.normalize((cells(record) - mean) @ axes, dim=2).half().numpy()


def looks_at(looks: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """(down, across, LOOK_CHANNELS) at these fractions of the image, and zeros beyond it."""
    rows, columns = (
        np.floor(places * count).astype(int).clip(-1, count) + 1
        for places, count in zip((down, across), looks.shape[:2], strict=True)
    )
    return np.pad(looks, ((1, 1), (1, 1), (0, 0)))[np.ix_(rows, columns)]
