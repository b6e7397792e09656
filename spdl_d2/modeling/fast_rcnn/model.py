"""Fast R-CNN over precomputed proposals."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, ROI_HEADS_REGISTRY
from detectron2.modeling.box_regression import Box2BoxTransform
from torch import Tensor
from torch.nn import functional as F

from ...errors import SpdlError
from ..box_ops import PaddedTargets, areas, flip_boxes, gather_rows, pad_rows
from ..inputs import Features, Size
from ..meta_arch import Input, SpdlDetector
from ..postprocessing import RegionScores
from ..unknown_classes import pool_into_background, unknown_mask
from .distillation import distillation_loss, untaught_mask
from .heads import RegionHead
from .sampling import RoiSampler

_BOXES_AT_ONCE = 512  # For each image. It bounds the memory of the pooled features.
_NOT_AN_ROI = -100


def fast_rcnn_loss(
    logits: Tensor,
    deltas: Tensor,
    labels: Tensor,
    target_deltas: Tensor,
    is_real: Tensor,
    smooth_l1_beta: float,
) -> tuple[Tensor, Tensor]:
    """The classification loss and the box loss, both as means over all real RoIs.

    Args:
        logits: (R, K + 1), with the background last.
        deltas: (R, K or 1, 4), as predicted.
        labels: (R,), K for the background.
        target_deltas: (R, 4), from each RoI to its object.
        is_real: (R,), False for padding.
    """
    background, count = logits.shape[1] - 1, is_real.sum().clamp(min=1)
    real_labels = torch.where(is_real, labels, _NOT_AN_ROI)
    class_loss = F.cross_entropy(logits, real_labels, ignore_index=_NOT_AN_ROI, reduction="sum")

    own_class = labels.clamp(max=deltas.shape[1] - 1)
    own_deltas = gather_rows(deltas, own_class[:, None])[:, 0]
    errors = F.smooth_l1_loss(own_deltas, target_deltas, reduction="none", beta=smooth_l1_beta)
    on_object = is_real & (labels != background)
    box_loss = (errors * on_object[:, None]).sum()
    return class_loss / count, box_loss / count


@META_ARCH_REGISTRY.register()
class SpdlFastRCNN(SpdlDetector):
    """A training input may list "masked_classes", which are then left out of the softmax, and
    "unknown" classes, which are not taught as background.

    Args:
        transform: between boxes and deltas.
        box_loss_weight: of the box loss against the classification loss.
        distill_weight: of the loss that holds untaught classes to the scores of `last_head`.
        regress_at_test: False detects the proposals themselves.
        rescored_at_test: so many of the best regions are scored again, flipped and at their
            regressed boxes.
    """

    @configurable
    def __init__(
        self,
        *,
        head: RegionHead,
        sampler: RoiSampler,
        transform: Box2BoxTransform,
        smooth_l1_beta: float,
        box_loss_weight: float,
        distill_weight: float,
        regress_at_test: bool,
        rescored_at_test: int,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.head, self.sampler, self.transform = head, sampler, transform
        self.smooth_l1_beta, self.box_loss_weight = smooth_l1_beta, box_loss_weight
        self.regress_at_test, self.rescored_at_test = regress_at_test, rescored_at_test
        self.distill_weight = distill_weight
        # As a part of the model it is in every checkpoint, so that a resumed round has it.
        self.last_head = deepcopy(head).requires_grad_(False) if distill_weight else None

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        common, heads, box_head = (
            super().from_config(cfg),
            cfg.MODEL.ROI_HEADS,
            cfg.MODEL.ROI_BOX_HEAD,
        )
        return common | {
            "head": ROI_HEADS_REGISTRY.get(heads.NAME)(cfg, common["backbone"].output_shape()),
            "sampler": RoiSampler(
                count=heads.BATCH_SIZE_PER_IMAGE,
                foreground_share=heads.POSITIVE_FRACTION,
                foreground_iou=heads.IOU_THRESHOLDS[0],
                background_min_iou=cfg.SPDL.SAMPLING.BACKGROUND_MIN_IOU,
                near_miss_weight=cfg.SPDL.SAMPLING.NEAR_MISS_WEIGHT,
                background=heads.NUM_CLASSES,
            ),
            "transform": Box2BoxTransform(box_head.BBOX_REG_WEIGHTS),
            "smooth_l1_beta": box_head.SMOOTH_L1_BETA,
            "box_loss_weight": box_head.BBOX_REG_LOSS_WEIGHT,
            "distill_weight": cfg.SPDL.SOLVER.DISTILL_WEIGHT,
            "regress_at_test": cfg.SPDL.TEST.REGRESSION,
            "rescored_at_test": cfg.SPDL.TEST.SECOND_LOOK,
        }

    def sample_rois(self, batched_inputs: Sequence[Input]) -> tuple[Tensor, Tensor, PaddedTargets]:
        """`RoiSampler.sample`'s (N, R, 4) RoIs and (N, R) mask, and the batch's targets."""
        if any("proposals" not in image for image in batched_inputs):
            raise SpdlError(
                "The mapper gave no proposals. With Detectron2's DatasetMapper, set "
                "MODEL.LOAD_PROPOSALS True."
            )
        proposals = pad_rows([image["proposals"].proposal_boxes.tensor for image in batched_inputs])
        targets = PaddedTargets.from_instances(
            [x["instances"] for x in batched_inputs], self.device
        )
        return *self.sampler.sample(proposals.to(self.device), targets), targets

    def target_deltas(self, rois: Tensor, boxes: Tensor) -> Tensor:
        """From (N, R, 4) RoIs to (N, R, 4) boxes."""
        return self.transform.get_deltas(rois.flatten(0, 1), boxes.flatten(0, 1)).view_as(rois)

    def spare_unknown(
        self, logits: Tensor, is_background: Tensor, batched_inputs: Sequence[Input]
    ) -> Tensor:
        """(N, R, K + 1) logits in which the (N, R) background RoIs may show an unknown class."""
        unknown = unknown_mask(batched_inputs, self.sampler.background)
        if not unknown.any():
            return logits
        is_unknown = unknown.to(self.device)[:, None] & is_background[..., None]
        return pool_into_background(logits, is_unknown)

    def remember_scores(self) -> None:
        if self.last_head:
            self.last_head.load_state_dict(self.head.state_dict())

    def losses(self, batched_inputs: list[Input]) -> dict[str, Tensor]:
        rois, is_real, targets = self.sample_rois(batched_inputs)
        labels, target_boxes = self.sampler.label(rois, targets)
        features = self.input_features(batched_inputs)
        with self.autocast():
            logits, deltas = self.head(self.head.prepare_padded(features), rois)
        losses, masked = {}, batched_inputs[0].get("masked_classes")
        if self.last_head and masked is not None:
            with torch.no_grad(), self.autocast():
                last_logits, _ = self.last_head.eval()(
                    self.last_head.prepare_padded(features), rois
                )
            untaught = untaught_mask(batched_inputs, self.sampler.background).to(self.device)
            drift = distillation_loss(logits, last_logits, untaught[:, None] & is_real[..., None])
            losses["loss_distill"] = self.distill_weight * drift
            logits = logits.masked_fill(F.pad(untaught, (0, 1))[:, None], -torch.inf)
        elif masked:
            logits = logits.index_fill(2, labels.new_tensor(masked), -torch.inf)
        logits = self.spare_unknown(logits, labels == self.sampler.background, batched_inputs)
        per_roi = logits, deltas, labels, self.target_deltas(rois, target_boxes), is_real
        logits, deltas, labels, target_deltas, is_real = (x.flatten(0, 1) for x in per_roi)
        class_loss, box_loss = fast_rcnn_loss(
            logits, deltas, labels, target_deltas, is_real, self.smooth_l1_beta
        )
        return {"loss_cls": class_loss, "loss_box_reg": self.box_loss_weight * box_loss} | losses

    def decode(self, logits: Tensor, deltas: Tensor, boxes: Tensor) -> RegionScores:
        """A head's outputs for (N, R, 4) `boxes` as probabilities and regressed boxes."""
        flat_boxes = boxes.flatten(0, 1)
        regressed = self.transform.apply_deltas(deltas.flatten(0, 1).flatten(1), flat_boxes)
        scores = logits.softmax(2)[..., :-1] * (areas(boxes) > 0)[..., None]
        return RegionScores(scores, regressed.reshape(deltas.shape), boxes)

    def _score(self, maps: Features, boxes: Tensor) -> RegionScores:
        parts = [boxes] if torch.jit.is_tracing() else boxes.split(_BOXES_AT_ONCE, dim=1)
        with self.autocast():
            logits, deltas = zip(*(self.head(maps, part) for part in parts), strict=True)
        return self.decode(torch.cat(logits, 1), torch.cat(deltas, 1), boxes)

    def _prepare(self, features: Features) -> Features:
        with self.autocast():
            return self.head.prepare(features)

    def score_boxes(self, features: Features, boxes: Tensor, size: Size) -> RegionScores:
        return self._score(self._prepare(features), boxes).clipped(size)

    def score_regions(
        self, features: Features, proposals: Tensor | None, size: Size, *, testing: bool = False
    ) -> RegionScores:
        assert proposals is not None
        maps = self._prepare(features)
        regions = self._score(maps, proposals).clipped(size)
        if testing and not self.regress_at_test:
            return regions._replace(boxes=proposals[:, :, None])
        if testing and self.rescored_at_test:
            return self._rescore_flipped(maps, regions).clipped(size)
        return regions

    def _rescore_flipped(self, maps: Features, regions: RegionScores) -> RegionScores:
        """Test-time augmentation: the best regions again, at their regressed boxes and flipped."""
        best_scores, best_classes = regions.scores.max(dim=2)
        rows = best_scores.argsort(dim=1, descending=True)[:, : self.rescored_at_test]
        boxes_per_region = regions.boxes.shape[2]
        columns = best_classes.gather(1, rows).clamp(max=boxes_per_region - 1)
        regressed = gather_rows(regions.boxes.flatten(1, 2), rows * boxes_per_region + columns)

        # The maps' own width, which is more than the input's if that was padded.
        name, stride = next(iter(self.strides.items()))
        width = maps[name].shape[2] * stride
        flipped_maps = {name: level.flip(2) for name, level in maps.items()}
        second = self._score(flipped_maps, flip_boxes(regressed, width))

        mean_scores = (gather_rows(regions.scores, rows) + second.scores) / 2
        new_boxes = flip_boxes(second.boxes, width)
        return RegionScores(
            regions.scores.scatter(1, rows[..., None].expand_as(mean_scores), mean_scores),
            regions.boxes.scatter(1, rows[..., None, None].expand_as(new_boxes), new_boxes),
            regions.proposals,
        )
