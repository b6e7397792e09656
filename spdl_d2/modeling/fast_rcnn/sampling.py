"""Choosing and labelling the RoIs of a batch of training images."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..box_ops import PaddedTargets, areas, broadcast_intersection, broadcast_iou, gather_rows

_NEAR_MISS_IOU = 0.1  # A background RoI that overlaps an object by more is a near miss.
# An RoI is no background if it is like a box to ignore, or mostly inside one.
_LIKE_IGNORED_IOU = 0.3
_INSIDE_IGNORED_SHARE = 0.7


@dataclass(frozen=True)
class RoiSampler:
    """Fast R-CNN's sampling. It draws from torch's generator, which the hook seeds at every step.

    Attributes:
        count: the RoIs for each image.
        foreground_share: the most of them that lie on an object.
        foreground_iou: an RoI with this much IoU is that object.
        background_min_iou: background RoIs overlap an object this much, if the image has any such.
        near_miss_weight: how many times likelier a near miss is drawn than other background.
        background: the background's class index.
    """

    count: int
    foreground_share: float
    foreground_iou: float
    background_min_iou: float
    near_miss_weight: float
    background: int

    def sample(self, proposals: Tensor, targets: PaddedTargets) -> tuple[Tensor, Tensor]:
        """
        Args:
            proposals: (N, P, 4) xyxy, padded with empty boxes.

        Returns:
            (N, R, 4) RoIs, those on objects first, and (N, R) which of them are real. An image
            with too few proposals is filled up with a box of one pixel.
        """
        boxes = torch.cat([proposals, targets.boxes * targets.is_object[..., None]], dim=1)
        box_areas = areas(boxes)
        shared = broadcast_intersection(targets.boxes[:, :, None], boxes[:, None])  # (N, G, P)
        unions = areas(targets.boxes)[..., None] + box_areas[:, None] - shared
        ious = shared / unions.clamp(min=1e-9)
        object_iou = (ious * targets.is_object[..., None]).amax(1)
        ignored_iou = (ious * targets.is_ignored[..., None]).amax(1)
        area_in_ignored = (shared * targets.is_ignored[..., None]).amax(1)

        near_object = object_iou > _NEAR_MISS_IOU
        like_ignored = (ignored_iou > _LIKE_IGNORED_IOU) & (object_iou < _LIKE_IGNORED_IOU)
        in_ignored = (area_in_ignored > _INSIDE_IGNORED_SHARE * box_areas) & ~near_object
        is_foreground = object_iou >= self.foreground_iou
        is_background = (box_areas > 0) & ~(is_foreground | like_ignored | in_ignored)
        if self.background_min_iou:
            close = is_background & (object_iou >= self.background_min_iou)
            is_background = torch.where(close.any(1, keepdim=True), close, is_background)

        # The largest of u ** (1 / w) are a weighted draw without replacement.
        draws = torch.rand_like(object_iou)
        keys = torch.where(near_object, draws ** (1 / self.near_miss_weight), draws)
        quota = min(int(self.count * self.foreground_share), boxes.shape[1])
        drawn = torch.where(is_foreground, draws, -1).topk(quota).indices
        is_drawn = torch.zeros_like(is_foreground).scatter(1, drawn, True) & is_foreground
        # The drawn foreground goes before any background, and all else comes last.
        priority = torch.where(is_drawn, 1 + keys, torch.where(is_background, keys, -1))
        best = priority.topk(min(self.count, boxes.shape[1]))
        is_real = best.values >= 0
        one_pixel = boxes.new_tensor([0, 0, 1, 1])
        return torch.where(is_real[..., None], gather_rows(boxes, best.indices), one_pixel), is_real

    def label(self, rois: Tensor, targets: PaddedTargets) -> tuple[Tensor, Tensor]:
        """For (N, R, 4) RoIs: (N, R) classes, and (N, R, 4) the boxes to regress to.

        A background RoI's box is the RoI itself.
        """
        ious = broadcast_iou(targets.boxes[:, :, None], rois[:, None])
        best_iou, nearest = (ious * targets.is_object[..., None]).max(dim=1)
        is_object = best_iou >= self.foreground_iou
        labels = torch.where(is_object, targets.classes.gather(1, nearest), self.background)
        return labels, torch.where(is_object[..., None], gather_rows(targets.boxes, nearest), rois)
