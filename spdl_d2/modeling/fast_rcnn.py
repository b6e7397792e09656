"""Fast R-CNN over precomputed proposals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, ROI_HEADS_REGISTRY, Backbone, build_backbone
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.structures import ImageList
from fvcore.nn import smooth_l1_loss
from torch import Tensor, nn
from torch.nn import functional as F

from ..data.views import Framing
from ..errors import SpdlError
from .detection import Detection
from .heads import Maps, RegionHead
from .precision import compute_dtype
from .sampling import RoiSampler, split_targets
from .scorer import Scorer
from .weights import load_exactly, weights_digest

Input = dict[str, Any]


@META_ARCH_REGISTRY.register()
class SpdlFastRCNN(nn.Module):
    """Takes Detectron2's usual inputs; "features", a frozen backbone's maps, may replace "image".

    Images pass the backbone one by one, so that a result never depends on its batch.
    """

    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self,
        *,
        backbone: Backbone,
        head: RegionHead,
        frozen: bool,
        dtype: torch.dtype,
        framing: Framing,
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        sampler: RoiSampler,
        transform: Box2BoxTransform,
        smooth_l1_beta: float,
        detection: Detection,
    ) -> None:
        super().__init__()
        self.backbone, self.head, self.frozen, self.dtype = backbone, head, frozen, dtype
        self.framing, self.sampler, self.detection = framing, sampler, detection
        self.transform, self.smooth_l1_beta = transform, smooth_l1_beta
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean).view(3, 1, 1), False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std).view(3, 1, 1), False)
        self.spared_classes: list[int] = []  # Left out of the loss; the hook sets them.
        # Taken before rounding, so that a run's identity is the same on every machine.
        self.pretrained_digest = weights_digest(backbone)
        if frozen:
            backbone.requires_grad_(False).eval().to(dtype)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        backbone, heads = build_backbone(cfg), cfg.MODEL.ROI_HEADS
        shapes = backbone.output_shape()
        if not set(heads.IN_FEATURES) <= set(shapes):
            raise SpdlError(f"MODEL.ROI_HEADS.IN_FEATURES must be among {list(shapes)}.")
        head = ROI_HEADS_REGISTRY.get(heads.NAME)(cfg, shapes)
        return {
            "backbone": backbone,
            "head": head,
            "frozen": cfg.SPDL.BACKBONE.FROZEN,
            "dtype": compute_dtype(cfg.SPDL.PRECISION, cfg.MODEL.DEVICE),
            "framing": Framing(
                unit=math.lcm(backbone.size_divisibility or 1, *head.strides.values()),
                patches=cfg.SPDL.PATCHES,
                short_side=cfg.INPUT.MIN_SIZE_TEST,
                long_side=cfg.INPUT.MAX_SIZE_TEST,
                bgr=cfg.INPUT.FORMAT == "BGR",
            ),
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "sampler": RoiSampler(
                count=heads.BATCH_SIZE_PER_IMAGE,
                foreground_share=heads.POSITIVE_FRACTION,
                foreground_iou=heads.IOU_THRESHOLDS[0],
                background_min_iou=cfg.SPDL.SAMPLING.BACKGROUND_MIN_IOU,
                near_miss_weight=cfg.SPDL.SAMPLING.NEAR_MISS_WEIGHT,
                background=heads.NUM_CLASSES,
            ),
            "transform": Box2BoxTransform(cfg.MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS),
            "smooth_l1_beta": cfg.MODEL.ROI_BOX_HEAD.SMOOTH_L1_BETA,
            "detection": Detection(
                min_score=heads.SCORE_THRESH_TEST,
                nms_iou=heads.NMS_THRESH_TEST,
                limit=cfg.TEST.DETECTIONS_PER_IMAGE,
                regression=cfg.SPDL.TEST.REGRESSION,
                second_look=cfg.SPDL.TEST.SECOND_LOOK,
                vote_iou=cfg.SPDL.TEST.VOTE_IOU,
            ),
        }

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    def train(self, mode: bool = True) -> "SpdlFastRCNN":
        super().train(mode)
        self.backbone.train(mode and not self.frozen)
        return self

    def trained_state(self) -> dict[str, Tensor]:
        """The state without a frozen backbone, which would be most of each checkpoint."""
        state = self.state_dict().items()
        return {k: x for k, x in state if not (self.frozen and k.startswith("backbone."))}

    @staticmethod
    def detector_state(state: dict[str, Tensor]) -> dict[str, Tensor]:
        """Of a state, the part that detection needs."""
        return {key: x for key, x in state.items() if key.startswith(("backbone.", "head."))}

    def restore(self, state: dict[str, Tensor], source: object, *, whole: bool = False) -> None:
        """Load a stored state, which must hold the head; with `whole`, the backbone too."""
        needed = self.detector_state(self.state_dict() if whole else self.trained_state())
        others = {key: x for key, x in self.state_dict().items() if key not in needed}
        known = {key: x for key, x in state.items() if key in others} | self.detector_state(state)
        load_exactly(self, others | known, str(source))

    def autocast(self, enabled: bool = True) -> torch.autocast:
        mixed = enabled and self.dtype != torch.float32
        return torch.autocast(self.device.type, torch.bfloat16, mixed)

    def embed(self, pixels: Tensor, **options: Any) -> Maps:
        """The head's maps, (N, C, H, W) each, for (N, 3, H, W) pixels."""
        images = (pixels.to(self.device) - self.pixel_mean) / self.pixel_std
        with self.autocast(not self.frozen):
            maps = self.backbone(images.to(self.dtype) if self.frozen else images, **options)
        return {name: maps[name] for name in self.head.strides}

    def feature_maps(self, image: Input) -> Maps:
        if "features" in image:
            return {name: x.to(self.device, self.dtype) for name, x in image["features"].items()}
        padded = ImageList.from_tensors([image["image"]], self.backbone.size_divisibility)
        return {name: maps[0] for name, maps in self.embed(padded.tensor).items()}

    def forward(self, batched_inputs: list[Input]) -> dict[str, Tensor] | list[dict[str, Any]]:
        if self.training:
            return self.losses(batched_inputs)
        results = []
        for image in batched_inputs:
            scorer = self.scorer(image)
            found = self.detection(scorer)
            results.append({"instances": found.to_instances(*scorer.size[::-1]).to(self.device)})
        return results

    def sample_rois(self, batched_inputs: list[Input]) -> list[Tensor]:
        return [
            self.sampler.sample(image["proposals"].proposal_boxes, image["instances"])
            for image in batched_inputs
        ]

    def losses(self, batched_inputs: list[Input]) -> dict[str, Tensor]:
        rois = self.sample_rois(batched_inputs)
        matches = [
            self.sampler.label(boxes, split_targets(image["instances"])[0])
            for boxes, image in zip(rois, batched_inputs, strict=True)
        ]
        labels, targets = (torch.cat(parts).to(self.device) for parts in zip(*matches, strict=True))
        rois = [boxes.to(self.device) for boxes in rois]
        maps = [self.feature_maps(image) for image in batched_inputs]
        with self.autocast():
            logits, offsets = self.head(maps, rois)
        logits = logits.index_fill(1, labels.new_tensor(self.spared_classes), -torch.inf)
        objects = labels != self.sampler.background
        offsets = offsets.expand(-1, self.sampler.background, -1)[objects, labels[objects]]
        wanted = self.transform.get_deltas(torch.cat(rois)[objects], targets[objects])
        return {
            "loss_cls": F.cross_entropy(logits, labels),
            "loss_box_reg": smooth_l1_loss(offsets, wanted, self.smooth_l1_beta, "sum")
            / len(labels),
        }

    def scorer(self, image: Input) -> Scorer:
        height, width = image["proposals"].image_size
        size = image.get("width", width), image.get("height", height)
        scale = np.array([size[0] / width, size[1] / height] * 2, np.float32)
        proposals = image["proposals"].proposal_boxes.tensor.cpu().numpy() * scale
        with torch.no_grad():
            return Scorer(self, self.feature_maps(image), proposals, size, scale)
