"""An image's candidate boxes, gathered from all sources."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..modeling.pooling import average_pool
from ..structures.boxes import ScoredBoxes, area_xyxy, iou_xyxy, nms_xyxy
from ..structures.records import ImageRecord
from .sources.base import ANY_CLASS, Context, Source

_SAME_BOX_IOU = 0.85
_CENTRE_WEIGHTS = (0.25, 0.5, 0.25)  # Across a box. Its corners are often background.


@dataclass(frozen=True)
class Pool:
    """N candidates.

    Attributes:
        boxes: (N, 4) xyxy, in the image's pixels.
        looks: (N, C), the mean direction of the backbone's features in each box.
        offers: each source's own boxes, by its name.
        allowed: by the name of each source that rules places out, the (N,) shares that it leaves.
    """

    boxes: np.ndarray
    looks: np.ndarray
    offers: Mapping[str, ScoredBoxes]
    allowed: Mapping[str, np.ndarray]

    def offered(self, source: str, tag: int) -> ScoredBoxes:
        found = self.offers[source]
        return found[(found.classes == tag) | (found.classes == ANY_CLASS)]

    def support(self, source: str, tag: int) -> np.ndarray:
        """(N,): the score of that source's box for `tag`, less for a candidate that is off it."""
        found = self.offered(source, tag)
        return (found.scores * iou_xyxy(self.boxes, found.boxes) ** 2).max(axis=1, initial=0)


def box_means(maps: Tensor, boxes: np.ndarray, grid: int) -> np.ndarray:
    """(N, grid, grid, C): the means of (C, H, W) `maps` in (N, 4) boxes, which are in fractions."""
    cells = maps.new_tensor(boxes * np.tile(maps.shape[:0:-1], 2))
    return average_pool(maps.permute(1, 2, 0)[None], cells[None], grid)[0].cpu().numpy()


def looks_of(features: Tensor, boxes: np.ndarray) -> np.ndarray:
    """(N, C), for (C, H, W) `features` and (N, 4) boxes in fractions of the image."""
    ninths = box_means(F.normalize(features.float(), dim=0), boxes, len(_CENTRE_WEIGHTS))
    return np.einsum("nijc,i,j->nc", ninths, _CENTRE_WEIGHTS, _CENTRE_WEIGHTS).astype(np.float16)


def gather_pool(
    context: Context, sources: Sequence[Source], trust: Mapping[str, float], record: ImageRecord
) -> Pool:
    """Of boxes that are nearly the same, it keeps that of the surest and most trusted source."""
    offers, places, every_box = {}, {}, ScoredBoxes.join([])
    for source in sources:
        found, allowed = source.offer(record, every_box)
        offers[source.name] = found = found[~found.ignore & (area_xyxy(found.boxes) > 0)].plain()
        weighted = replace(found, scores=found.scores * trust[source.name])
        every_box = ScoredBoxes.join([every_box, weighted])
        if allowed is not None:
            places[source.name] = torch.tensor(allowed[None], dtype=torch.float32)
    boxes = every_box.boxes[nms_xyxy(every_box.boxes, every_box.scores, _SAME_BOX_IOU)]
    boxes = boxes if len(boxes) else np.array([[0, 0, record.width, record.height]], np.float32)
    fractions = boxes / record.scale
    shares = {name: box_means(x, fractions, 1).ravel() for name, x in places.items()}
    return Pool(boxes, looks_of(context.features(record), fractions), offers, shares)
