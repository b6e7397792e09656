"""The object prior: a detector with one class, "object", which knows no other."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .box_ops import flip_boxes, pad_rows
from .two_stage.dense_loss import DenseTargets
from .two_stage.head import TwoStageHead

CROP_SIZE = 18  # In cells: the side of the maps that it trains on.
_ZOOMS = (0.7, 1.35)  # By which its training maps are enlarged.
_PROPOSALS = 100
_COARSE_CELLS = 16**2  # It also looks at each map flipped and shrunk to this, for large objects.
_FEATURE_NOISE = 0.25  # Of the features' spread. It keeps it from learning images by heart.


class BoxedMap(NamedTuple):
    """A training example."""

    features: Tensor  # (C, H, W).
    boxes: Tensor  # (N, 4) xyxy, in fractions of the image.
    ignore: Tensor  # (N,) bool.
    background_weight: float = 1.0  # Less, if the boxes may miss objects.

    def augmented(self) -> tuple[Tensor, Tensor]:
        """The features, flipped at random and with noise, and the boxes in their cells."""
        features, boxes = self.features.float(), self.boxes
        if torch.rand(()) < 0.5:
            features, boxes = features.flip(2), flip_boxes(boxes, 1)
        # One offset for the whole image, as another domain would give.
        offset = torch.randn(len(features), 1, 1).to(features.device)
        cells = boxes * torch.tensor([features.shape[2], features.shape[1]] * 2)
        return features + _FEATURE_NOISE * features.std() * offset, cells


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

    def loss(self, batch: Sequence[BoxedMap], dtype: torch.dtype = torch.float32) -> Tensor:
        features, boxes = zip(*(x.augmented() for x in batch), strict=True)
        valid = pad_rows([(x[:, 2:] > x[:, :2]).all(1) for x in boxes])
        targets = DenseTargets(
            boxes=pad_rows(boxes),
            classes=torch.zeros_like(valid, dtype=torch.int64),
            valid=valid,
            ignore=pad_rows([x.ignore for x in batch]),
            image_weights=torch.ones(len(batch)),
            background_weights=torch.tensor([[x.background_weight] for x in batch]),
        )
        return torch.stack(list(self.head.losses(features, targets, dtype).values())).sum()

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
