"""Running the head on any boxes of one image."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ..boxes import Regions, flip_xyxy
from .heads import Maps

if TYPE_CHECKING:
    from .fast_rcnn import SpdlFastRCNN

_BOXES_AT_ONCE = 768  # Bounds the memory of the pooled features.


@dataclass(frozen=True)
class Scorer:
    """The network on one image, with all boxes in the image's own pixels."""

    model: "SpdlFastRCNN"
    maps: Maps
    proposals: np.ndarray
    size: tuple[int, int]  # Width and height.
    scale: np.ndarray  # From the network's frame to the image.

    def to_frame(self, boxes: np.ndarray) -> Tensor:
        return torch.tensor(boxes / self.scale, dtype=torch.float32, device=self.model.device)

    def regions(self, logits: Tensor, offsets: Tensor, boxes: np.ndarray) -> Regions:
        if not (logits.isfinite().all() and offsets.isfinite().all()):
            raise FloatingPointError("the network's outputs are not finite")
        moved = self.model.transform.apply_deltas(offsets.flatten(1), self.to_frame(boxes))
        moved = (moved.view(offsets.shape).cpu().numpy() * self.scale).clip(
            0, np.array(self.size * 2, np.float32)
        )
        scores = logits.softmax(1)[:, :-1].cpu().numpy()
        return Regions(scores, np.broadcast_to(moved, (*scores.shape, 4)), boxes)

    @torch.no_grad()
    def __call__(self, boxes: np.ndarray) -> Regions:
        with self.model.autocast():
            parts = [
                self.model.head([self.maps], [part])
                for part in self.to_frame(boxes).split(_BOXES_AT_ONCE)
            ]
        logits, offsets = map(torch.cat, zip(*parts, strict=True))
        return self.regions(logits, offsets, boxes)

    def mirrored(self, boxes: np.ndarray) -> Regions:
        """The same boxes, scored on the mirrored maps."""
        twin = replace(self, maps={name: maps.flip(-1) for name, maps in self.maps.items()})
        regions = twin(flip_xyxy(boxes, self.size[0]))
        return Regions(regions.scores, flip_xyxy(regions.boxes, self.size[0]), boxes)
