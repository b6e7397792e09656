"""The object prior: a detector with one class, "object", which knows no other."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .box_ops import flip_boxes
from .two_stage.head import TwoStageHead

CROP_SIZE = 18  # In cells: the side of the maps that it trains on.
_ZOOMS = (0.7, 1.35)  # By which its training maps are enlarged.
_PROPOSALS = 100
_COARSE_CELLS = 16**2  # It also looks at each map flipped and shrunk to this, for large objects.


class ObjectPrior(nn.Module):
    """All boxes here are xyxy in fractions of the image.

    Args:
        in_channels: the channels of the backbone's features.
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.head = TwoStageHead(
            in_channels, 1, crop_size=CROP_SIZE, zooms=_ZOOMS, num_proposals=_PROPOSALS
        )

    def _view(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        scores, boxes, _ = self.head(maps)
        return boxes[0] / boxes.new_tensor([maps.shape[3], maps.shape[2]] * 2), scores[0, :, 0]

    @torch.no_grad()
    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The (R, 4) boxes of one image's (C, H, W) features before NMS, and their (R,) scores."""
        maps = features[None].float()
        scale = math.sqrt(_COARSE_CELLS / maps[0, 0].numel())
        size = [max(round(side * scale), 1) for side in maps.shape[2:]]
        boxes, scores = self._view(maps)
        flipped, more_scores = self._view(F.interpolate(maps.flip(3), size, mode="bilinear"))
        boxes = torch.cat([boxes, flip_boxes(flipped, 1)]).clamp(0, 1)
        return boxes, torch.cat([scores, more_scores])
