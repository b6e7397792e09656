"""Box arithmetic on whole batches.

Detectron2's `pairwise_iou` and `Matcher` take one image at a time, which on an accelerator costs
dozens of small operations an image. Here a batch's boxes are padded with empty ones instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from detectron2.structures import Instances
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

_EPSILON = 1e-9


def areas(boxes: Tensor) -> Tensor:
    """The areas of (..., 4) xyxy boxes."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def broadcast_intersection(first: Tensor, second: Tensor) -> Tensor:
    """The area shared by (..., 4) xyxy boxes whose leading dimensions broadcast."""
    left, top, right, bottom = first.unbind(-1)
    other_left, other_top, other_right, other_bottom = second.unbind(-1)
    width = torch.minimum(right, other_right) - torch.maximum(left, other_left)
    height = torch.minimum(bottom, other_bottom) - torch.maximum(top, other_top)
    return width.clamp(min=0) * height.clamp(min=0)


def broadcast_iou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of (..., 4) xyxy boxes whose leading dimensions broadcast."""
    intersection = broadcast_intersection(first, second)
    return intersection / (areas(first) + areas(second) - intersection + _EPSILON)


def flip_boxes(boxes: Tensor, width: float) -> Tensor:
    """(..., 4) xyxy boxes in the horizontally flipped image, which is `width` wide."""
    left, top, right, bottom = boxes.unbind(-1)
    return torch.stack([width - right, top, width - left, bottom], dim=-1)


def gather_rows(values: Tensor, rows: Tensor) -> Tensor:
    """Of (N, R, D) values, each image's (N, S) `rows`: (N, S, D)."""
    return values.gather(1, rows[..., None].expand(-1, -1, values.shape[2]))


def pad_rows(rows: Sequence[Tensor]) -> Tensor:
    """N tensors of different lengths as one, (N, longest, ...), filled up with zeros.

    It is one row long at least, so that reductions over the rows are always defined.
    """
    one_row = rows[0].new_zeros(1, *rows[0].shape[1:])
    return pad_sequence([*rows, one_row], batch_first=True)[:-1]


@dataclass(frozen=True)
class PaddedTargets:
    """The training boxes of N images, padded to G boxes each.

    Attributes:
        boxes: (N, G, 4) xyxy, in the inputs' pixels.
        classes: (N, G).
        is_object: (N, G), False for the padding and for boxes to ignore.
        is_ignored: (N, G), True for boxes that are neither object nor background.
    """

    boxes: Tensor
    classes: Tensor
    is_object: Tensor
    is_ignored: Tensor

    @staticmethod
    def from_instances(targets: Sequence[Instances], device: torch.device) -> "PaddedTargets":
        ignored = [
            x.gt_ignore if x.has("gt_ignore") else torch.zeros_like(x.gt_classes, dtype=torch.bool)
            for x in targets
        ]
        return PaddedTargets(
            boxes=pad_rows([x.gt_boxes.tensor for x in targets]).to(device),
            classes=pad_rows([x.gt_classes for x in targets]).to(device),
            is_object=pad_rows([~flags for flags in ignored]).to(device),
            is_ignored=pad_rows(ignored).to(device),
        )
