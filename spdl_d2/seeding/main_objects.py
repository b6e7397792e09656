"""What an image's main object looks like, by which untagged images are grouped."""

from collections.abc import Sequence

import numpy as np
from torch.nn import functional as F

from ..structures.records import ImageRecord
from .pipeline import map_images
from .pool import box_means, looks_of
from .sources.base import Context
from .sources.prior import Prior, shipped_prior

_MAIN_OBJECT_POWER = 6  # Of the objectness, so that only the clearest objects count.


def main_looks(context: Context, records: Sequence[ImageRecord]) -> Sequence[np.ndarray] | None:
    """For each image, (2, C): the look of its clearest objects, and of the best one's centre.

    Like objects often differ only in a mark there, which the middle layers show best. None
    without the object prior.
    """
    if (network := shipped_prior(context.cfg, context.model)) is None:
        return None
    prior = Prior(context, network)

    def describe(record: ImageRecord) -> np.ndarray:
        found = prior.offer(record).boxes.scaled(1 / record.scale)
        details = F.normalize(context.details(record).float(), dim=0)
        weights = (found.scores / found.scores.max()) ** _MAIN_OBJECT_POWER
        clearest = weights @ looks_of(context.features(record), found.boxes)
        return np.stack([clearest, box_means(details, found.boxes[:1], 3)[0, 1, 1]]).astype("f2")

    return map_images(context, describe, records, "Objects")
