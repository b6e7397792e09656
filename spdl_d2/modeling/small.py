"""The small detector: the dense head alone, on a small backbone and an input of one fixed size."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from torch import Tensor, nn
from torch.nn import functional as F

from .backbones.mobile import MERGED, PRETRAINED, STRIDE
from .familiarity import MOST_LOOKS, Familiarity, box_looks
from .inputs import Features, InputBatch, InputResize, Size
from .meta_arch import Input, SpdlDetector
from .postprocessing import RegionScores
from .two_stage.dense import DenseHead, cell_centers
from .two_stage.dense_loss import DenseTargets, dense_loss

LOOK_CHANNELS = 96  # Of the teacher's features, as `spdl_d2.small.looks` reduces them.
# It remembers so many objects, or so many of each class. Each adds 2 kB to its file.
_REMEMBERED, _REMEMBERED_A_CLASS = 160, 8


class SquareResize(InputResize):
    """Stretches every image to a square of `short_side`, so that all shapes behind it are fixed."""

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        return self.short_side, self.short_side

    def size_for(self, pixels: Tensor) -> Size:
        return self.short_side, self.short_side

    def resample(self, pixels: Tensor, size: Size) -> Tensor:
        """Plainly bilinear, which every runtime has, and whose time no large image adds to."""
        return F.interpolate(pixels[None], size, mode="bilinear")[0]


@META_ARCH_REGISTRY.register()
class SpdlSmall(SpdlDetector):
    """It learns from boxes, so no method trains it; see `spdl_d2.small`.

    Args:
        head: reads the backbone's merged feature map.
        tagged_background_weight: as for `SpdlTwoStage`.
        distill_weight: that of the loss which has each cell predict the teacher's features.
        common: the arguments of `SpdlDetector`.
    """

    needs_proposals = False

    @configurable
    def __init__(
        self,
        *,
        head: DenseHead,
        tagged_background_weight: float,
        distill_weight: float,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.head, self.tagged_background_weight = head, tagged_background_weight
        self.distill_weight = distill_weight
        self.to_looks = nn.Linear(head.reduce.in_features, LOOK_CHANNELS)  # Only for training.
        count = min(max(_REMEMBERED, _REMEMBERED_A_CLASS * head.classify.out_features), MOST_LOOKS)
        self.familiarity = Familiarity(self.backbone.output_shape()[PRETRAINED].channels, count)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        common, options = super().from_config(cfg), cfg.SPDL.DENSE
        channels = common["backbone"].output_shape()[MERGED].channels
        return common | {
            "resize": SquareResize(**vars(common["resize"])),
            "head": DenseHead(channels, cfg.MODEL.ROI_HEADS.NUM_CLASSES, options.CHANNELS),
            "tagged_background_weight": options.TAGGED_BACKGROUND_WEIGHT,
            "distill_weight": cfg.SPDL.SOLVER.DISTILL_WEIGHT,
        }

    def losses(self, batched_inputs: list[Input]) -> dict[str, Tensor]:
        """The images must have one size, and each (H, W, LOOK_CHANNELS) "looks" for its cells."""
        pixels = torch.stack([image["image"] for image in batched_inputs])
        images = self.normalize(pixels.contiguous(memory_format=torch.channels_last))
        with self.autocast():
            maps = self.backbone(images)[MERGED]
            logits, boxes = self.head(maps)
        targets = DenseTargets.from_inputs(
            batched_inputs, STRIDE, logits.shape[2], self.tagged_background_weight
        )
        wanted = torch.stack([image["looks"] for image in batched_inputs]).to(self.device)
        looks = F.normalize(self.to_looks(maps.permute(0, 2, 3, 1).float()), dim=3)
        distances = (1 - (looks * wanted).sum(3)) * (is_taught := wanted.any(3))
        distilled = {"loss_looks": self.distill_weight * distances.sum() / is_taught.sum().clamp(1)}
        return dense_loss(logits, boxes, cell_centers(maps), targets.to(self.device)) | distilled

    def looks(self, image: InputBatch, boxes: Tensor) -> Tensor:
        """The map's stride varies, since the frozen copy sees a large image reduced."""
        maps = image.features[PRETRAINED]
        return box_looks(maps, boxes * (int(maps.shape[3]) / self.resize.short_side))

    def score_regions(
        self, features: Features, proposals: Tensor | None, size: Size, *, testing: bool = False
    ) -> RegionScores:
        with self.autocast():
            logits, boxes = self.head(features[MERGED])
        boxes = (boxes * STRIDE).clamp(0, self.resize.short_side)
        return RegionScores(logits.sigmoid(), boxes[:, :, None], boxes)
