"""Choosing and labelling the RoIs of a training image."""

from dataclasses import dataclass

import torch
from detectron2.structures import Boxes, Instances, pairwise_ioa, pairwise_iou
from torch import Tensor


def split_targets(instances: Instances) -> tuple[Instances, Boxes]:
    """The objects, and the boxes that are neither object nor background."""
    if not instances.has("gt_unsure"):
        return instances, instances.gt_boxes[:0]
    return instances[~instances.gt_unsure], instances.gt_boxes[instances.gt_unsure]


def _row_max(values: Tensor) -> Tensor:
    return values.amax(1) if values.shape[1] else values.new_zeros(len(values))


@dataclass(frozen=True)
class RoiSampler:
    """Draws from torch's generator, which the hook seeds at every step."""

    count: int
    foreground_share: float
    foreground_iou: float
    background_min_iou: float
    near_miss_weight: float
    background: int  # The background's class number.

    def sample(self, proposals: Boxes, instances: Instances) -> Tensor:
        """(R, 4) boxes, of which at most `foreground_share` of `count` lie on an object."""
        objects, unsure = split_targets(instances)
        boxes = Boxes.cat([proposals, objects.gt_boxes])
        boxes = boxes[boxes.nonempty()]
        overlap = _row_max(pairwise_iou(boxes, objects.gt_boxes))
        is_object = overlap >= self.foreground_iou
        is_background = ~is_object
        if len(unsure):
            like_unsure = (_row_max(pairwise_iou(boxes, unsure)) > 0.3) & (overlap < 0.3)
            in_unsure = (_row_max(pairwise_ioa(unsure, boxes).T) > 0.7) & (overlap < 0.1)
            is_background &= ~(like_unsure | in_unsure)
        if (near := is_background & (overlap >= self.background_min_iou)).any():
            is_background = near
        # The largest of u ** (1 / w) are a weighted draw without replacement.
        weights = torch.where(is_background & (overlap > 0.1), self.near_miss_weight, 1.0)
        order = (torch.rand_like(overlap) ** (1 / weights)).argsort(descending=True)
        foreground = order[is_object[order]][: int(self.count * self.foreground_share)]
        background = order[is_background[order]][: self.count - len(foreground)]
        return boxes.tensor[torch.cat([foreground, background])]

    def label(self, rois: Tensor, objects: Instances) -> tuple[Tensor, Tensor]:
        """Each RoI's class and the box to regress to; for the background, the RoI itself."""
        if not len(objects):
            return torch.full((len(rois),), self.background, device=rois.device), rois
        overlap, nearest = pairwise_iou(Boxes(rois), objects.gt_boxes).max(1)
        is_object = overlap >= self.foreground_iou
        labels = torch.where(is_object, objects.gt_classes[nearest], self.background)
        return labels, torch.where(is_object[:, None], objects.gt_boxes.tensor[nearest], rois)
