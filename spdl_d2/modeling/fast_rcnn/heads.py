"""Region heads: from features and boxes to class scores and box deltas."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Boxes
from torch import Tensor, nn

from ..backbones.convnets import cut_network
from ..inputs import Features
from ..pooling import average_pool, enlarge_xyxy, stack_padded


class RegionHead(nn.Module):
    """Fast R-CNN's two output layers. A subclass says how a box becomes a vector.

    Args:
        strides: the backbone's features that it reads, with their strides.
        width: the length of a box's vector.
        num_classes: K, without the background.
        class_agnostic: whether all classes share one regressed box.
    """

    def __init__(
        self, *, strides: dict[str, int], width: int, num_classes: int, class_agnostic: bool
    ) -> None:
        super().__init__()
        self.strides, self.width = strides, width
        self.classify = nn.Linear(width, num_classes + 1)
        self.regress = nn.Linear(width, 4 if class_agnostic else 4 * num_classes)
        for layer, std in ((self.classify, 0.01), (self.regress, 0.001)):
            nn.init.normal_(layer.weight, std=std)
            nn.init.zeros_(layer.bias)

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        return {
            "strides": {name: input_shape[name].stride for name in cfg.MODEL.ROI_HEADS.IN_FEATURES},
            "num_classes": cfg.MODEL.ROI_HEADS.NUM_CLASSES,
            "class_agnostic": cfg.MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG,
            "grid": cfg.MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION,
        }

    def project(self, cells: Tensor) -> Tensor:
        """What is done to every cell, (..., C), before any box is pooled."""
        return cells

    def prepare(self, features: Features) -> Features:
        """From a batch's (N, C, H, W) features to the (N, H, W, D) maps that `forward` pools."""
        return {name: self.project(features[name].permute(0, 2, 3, 1)) for name in self.strides}

    def prepare_padded(self, features: Sequence[Features]) -> Features:
        """`prepare` for images of different sizes, whose features are (C, H, W) each."""
        return {
            name: stack_padded([image[name] for image in features], self.project)
            for name in self.strides
        }

    def describe(self, maps: Features, boxes: Tensor) -> Tensor:
        """(N * R, width) vectors, for the arguments of `forward`."""
        raise NotImplementedError

    def forward(self, maps: Features, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """
        Args:
            maps: from `prepare` or `prepare_padded`.
            boxes: (N, R, 4) xyxy, in the inputs' pixels.

        Returns:
            (N, R, K + 1) logits with the background last, and (N, R, K or 1, 4) deltas.
        """
        vectors = self.describe(maps, boxes).reshape(boxes.shape[0], boxes.shape[1], self.width)
        deltas = self.regress(vectors).float()
        return self.classify(vectors).float(), deltas.reshape(*boxes.shape[:2], -1, 4)

    def _build_pooler(self, grid: int, kind: str) -> ROIPooler:
        return ROIPooler(grid, [1 / stride for stride in self.strides.values()], 0, kind)

    def _pool_with(self, pooler: ROIPooler, maps: Features, boxes: Tensor) -> Tensor:
        levels = [maps[name].permute(0, 3, 1, 2).float() for name in self.strides]
        return pooler(levels, [Boxes(image_boxes) for image_boxes in boxes.unbind(0)])


@ROI_HEADS_REGISTRY.register()
class SpdlContextHead(RegionHead):
    """A small head for strong features. It sees the box, and a ring of context around it.

    Args:
        in_channels, channels: the features are reduced from the one to the other before pooling.
        grid: the side of the pooled grid, whose outermost cells are the ring.
    """

    @configurable
    def __init__(self, *, in_channels: int, channels: int, grid: int, **common: Any) -> None:
        super().__init__(**common)
        self.grid = grid
        self.reduce = nn.Linear(in_channels, channels)
        is_pyramid = len(self.strides) > 1
        self.pyramid_pooler = self._build_pooler(grid, "ROIAlignV2") if is_pyramid else None
        self.layers = nn.Sequential(
            nn.Linear(channels * grid**2, self.width),
            nn.LayerNorm(self.width),
            nn.ReLU(),
            nn.Linear(self.width, self.width),
            nn.LayerNorm(self.width),
            nn.ReLU(),
        )

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        return super().from_config(cfg, input_shape) | {
            "in_channels": input_shape[cfg.MODEL.ROI_HEADS.IN_FEATURES[0]].channels,
            "channels": cfg.MODEL.ROI_BOX_HEAD.CONV_DIM,
            "width": cfg.MODEL.ROI_BOX_HEAD.FC_DIM,
        }

    def project(self, cells: Tensor) -> Tensor:
        return self.reduce(cells)

    def describe(self, maps: Features, boxes: Tensor) -> Tensor:
        with_ring = enlarge_xyxy(boxes, self.grid / (self.grid - 2))
        if self.pyramid_pooler is None:
            ((name, stride),) = self.strides.items()
            pooled = average_pool(maps[name], with_ring / stride, self.grid).flatten(0, 1)
        else:
            pooled = self._pool_with(self.pyramid_pooler, maps, with_ring)
        return self.layers(torch.flatten(pooled, 1))


@ROI_HEADS_REGISTRY.register()
class SpdlPretrainedHead(RegionHead):
    """The paper's head: RoI max pooling, then `top`, the pretrained network's own upper layers."""

    @configurable
    def __init__(self, *, top: nn.Module, grid: int, **common: Any) -> None:
        super().__init__(**common)
        self.top, self.pooler = top, self._build_pooler(grid, "ROIPool")

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        cut = cut_network(cfg.SPDL.BACKBONE)
        return super().from_config(cfg, input_shape) | {"top": cut.top, "width": cut.width}

    def describe(self, maps: Features, boxes: Tensor) -> Tensor:
        return self.top(self._pool_with(self.pooler, maps, boxes))
