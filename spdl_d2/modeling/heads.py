"""Box heads: from feature maps and boxes to class scores and regression offsets."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Boxes
from torch import Tensor, nn

from .convnets import cut_network
from .pooling import average_pool, enlarge_xyxy

Maps = dict[str, Tensor]  # One image's feature maps, (C, H, W) each.


class RegionHead(nn.Module):
    """Fast R-CNN's two output layers. A subclass says how a box becomes a vector of `width`."""

    def __init__(
        self, *, strides: dict[str, int], width: int, classes: int, agnostic: bool
    ) -> None:
        super().__init__()
        self.strides, self.width = strides, width
        self.classify = nn.Linear(width, classes + 1)
        self.regress = nn.Linear(width, 4 if agnostic else 4 * classes)
        for layer, spread in ((self.classify, 0.01), (self.regress, 0.001)):
            nn.init.normal_(layer.weight, std=spread)
            nn.init.zeros_(layer.bias)

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        return {
            "strides": {name: input_shape[name].stride for name in cfg.MODEL.ROI_HEADS.IN_FEATURES},
            "classes": cfg.MODEL.ROI_HEADS.NUM_CLASSES,
            "agnostic": cfg.MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG,
            "grid": cfg.MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION,
        }

    def describe(self, maps: Sequence[Maps], boxes: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, maps: Sequence[Maps], boxes: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """(R, C + 1) logits and (R, C or 1, 4) offsets for the images' xyxy boxes, joined."""
        vectors = self.describe(maps, boxes)
        return self.classify(vectors).float(), self.regress(vectors).float().unflatten(1, (-1, 4))

    def _pooler(self, grid: int, kind: str) -> ROIPooler:
        return ROIPooler(grid, [1 / stride for stride in self.strides.values()], 0, kind)


@ROI_HEADS_REGISTRY.register()
class SpdlContextHead(RegionHead):
    """A small head for strong features: it sees the box and a ring around it."""

    @configurable
    def __init__(self, *, in_channels: int, channels: int, grid: int, **common: Any) -> None:
        super().__init__(**common)
        self.grid = grid
        self.reduce = nn.Linear(in_channels, channels)
        self.pyramid_pooler = self._pooler(grid, "ROIAlignV2") if len(self.strides) > 1 else None
        self.layers = nn.Sequential(
            *(nn.Linear(channels * grid**2, self.width), nn.LayerNorm(self.width), nn.ReLU()),
            *(nn.Linear(self.width, self.width), nn.LayerNorm(self.width), nn.ReLU()),
        )

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        return super().from_config(cfg, input_shape) | {
            "in_channels": input_shape[cfg.MODEL.ROI_HEADS.IN_FEATURES[0]].channels,
            "channels": cfg.MODEL.ROI_BOX_HEAD.CONV_DIM,
            "width": cfg.MODEL.ROI_BOX_HEAD.FC_DIM,
        }

    def _pool(self, maps: Maps, boxes: Tensor) -> Tensor:
        boxes = enlarge_xyxy(boxes, self.grid / (self.grid - 2))  # The outer cells are the ring.
        reduced = [self.reduce(maps[name].permute(1, 2, 0)) for name in self.strides]
        if self.pyramid_pooler is None:
            return average_pool(reduced[0], boxes / next(iter(self.strides.values())), self.grid)
        levels = [level.permute(2, 0, 1)[None].float() for level in reduced]
        return self.pyramid_pooler(levels, [Boxes(boxes)])

    def describe(self, maps: Sequence[Maps], boxes: Sequence[Tensor]) -> Tensor:
        pooled = [self._pool(*image).flatten(1) for image in zip(maps, boxes, strict=True)]
        return self.layers(torch.cat(pooled))


@ROI_HEADS_REGISTRY.register()
class SpdlPretrainedHead(RegionHead):
    """The paper's head: RoI max pooling, then the pretrained network's own upper layers."""

    @configurable
    def __init__(self, *, top: nn.Module, grid: int, **common: Any) -> None:
        super().__init__(**common)
        self.top, self.pooler = top, self._pooler(grid, "ROIPool")

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        cut = cut_network(cfg.SPDL.BACKBONE.CONVNET, cfg.SPDL.BACKBONE.WEIGHTS)
        return super().from_config(cfg, input_shape) | {"top": cut.top, "width": cut.width}

    def describe(self, maps: Sequence[Maps], boxes: Sequence[Tensor]) -> Tensor:
        pooled = [
            self.pooler([image[name][None].float() for name in self.strides], [Boxes(regions)])
            for image, regions in zip(maps, boxes, strict=True)
        ]
        return self.top(torch.cat(pooled))
