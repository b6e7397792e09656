"""The dense head's loss: task-aligned assignment (TOOD), quality focal loss (GFL) and GIoU."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ..box_ops import areas, broadcast_intersection, broadcast_iou

_CELLS_PER_OBJECT = 10
# A cell suits an object by score ** _SCORE_POWER * IoU ** _IOU_POWER.
_SCORE_POWER = 0.5
_IOU_POWER = 4.0
_MIN_HALF_SIDE = 0.75  # In cells. An object between the cells' centers still gets some of them.
_BOX_LOSS_WEIGHT = 2.0
_EPSILON = 1e-9


@dataclass(frozen=True)
class DenseTargets:
    """The boxes of a batch of N images, padded to G boxes each. G is 1 at least.

    Attributes:
        boxes: (N, G, 4) xyxy, in cells.
        classes: (N, G) int64; any valid class for the padding.
        valid: (N, G) bool, False for the padding.
        ignore: (N, G) bool. Such a box is neither an object nor background of its class.
        image_weights: (N,), how much each image counts.
        background_weights: (N, K), how much the cells outside all boxes of a class count as its
            background. Less than 1 suits a class whose boxes may miss some of its objects.
    """

    boxes: Tensor
    classes: Tensor
    valid: Tensor
    ignore: Tensor
    image_weights: Tensor
    background_weights: Tensor


def _cells_inside(centers: Tensor, boxes: Tensor) -> Tensor:
    """(N, G, L): which of the (L, 2) centers lie in each of the (N, G, 4) boxes."""
    middles = (boxes[..., :2] + boxes[..., 2:]) / 2
    half_sides = ((boxes[..., 2:] - boxes[..., :2]) / 2).clamp(min=_MIN_HALF_SIDE)
    across = (centers[:, 0] - middles[..., :1]).abs() <= half_sides[..., :1]
    down = (centers[:, 1] - middles[..., 1:]).abs() <= half_sides[..., 1:]
    return across & down


@torch.no_grad()
def assign_cells(
    logits: Tensor, boxes: Tensor, centers: Tensor, targets: DenseTargets
) -> tuple[Tensor, Tensor]:
    """Give each object the cells inside it that already detect it best.

    The arguments are those of `dense_loss`.

    Returns:
        (N, L) the index of each cell's object, and (N, L) the score that the cell should give to
        that object's class. The score is 0 for a cell that has no object.
    """
    is_object = targets.valid & ~targets.ignore
    eligible = _cells_inside(centers, targets.boxes) & is_object[..., None]
    ious = broadcast_iou(targets.boxes[:, :, None], boxes[:, None])
    class_rows = targets.classes[..., None].expand_as(ious)
    scores = logits.transpose(1, 2).gather(1, class_rows).sigmoid()
    alignment = (scores.pow(_SCORE_POWER) * ious.pow(_IOU_POWER) + _EPSILON**2) * eligible
    best_cells = alignment.topk(min(_CELLS_PER_OBJECT, len(centers)), dim=2).indices
    chosen = torch.zeros_like(eligible).scatter(2, best_cells, True) & eligible
    # A cell that several objects chose goes to the one that its box fits best.
    owners = torch.where(chosen, ious, -1).max(dim=1, keepdim=True).indices
    chosen &= torch.zeros_like(chosen).scatter(1, owners, True)
    # An object's best cell should score the best IoU that its cells reach, and the others less.
    alignment = alignment * chosen
    relative = alignment / alignment.amax(2, keepdim=True).clamp(min=_EPSILON**2)
    qualities = relative * (ious * chosen).amax(2, keepdim=True)
    return owners[:, 0], qualities.sum(1)


def _background_weights(centers: Tensor, targets: DenseTargets) -> Tensor:
    """(N, L, K): how much each cell counts as background of each class."""
    num_classes = targets.background_weights.shape[1]
    inside = _cells_inside(centers, targets.boxes).transpose(1, 2).float()
    classes = F.one_hot(targets.classes, num_classes) * targets.valid[..., None]
    in_object = inside @ (classes * ~targets.ignore[..., None]).float() > 0
    in_ignored = inside @ (classes * targets.ignore[..., None]).float() > 0
    return torch.where(in_object, 1, targets.background_weights[:, None] * ~in_ignored)


def _giou_loss(boxes: Tensor, wanted: Tensor) -> Tensor:
    intersection = broadcast_intersection(boxes, wanted)
    union = areas(boxes) + areas(wanted) - intersection + _EPSILON
    top_left = torch.minimum(boxes[..., :2], wanted[..., :2])
    bottom_right = torch.maximum(boxes[..., 2:], wanted[..., 2:])
    hull = areas(torch.cat([top_left, bottom_right], dim=-1)) + _EPSILON
    return 1 - intersection / union + (hull - union) / hull


def dense_loss(
    logits: Tensor, boxes: Tensor, centers: Tensor, targets: DenseTargets
) -> dict[str, Tensor]:
    """
    Args:
        logits: (N, L, K), from `DenseHead`.
        boxes: (N, L, 4) xyxy in cells, from `DenseHead`.
        centers: (L, 2), from `cell_centers`.
        targets: what the N images show.

    Returns:
        "loss_dense_cls" and "loss_dense_box".
    """
    owners, qualities = assign_cells(logits, boxes, centers, targets)
    image_weights = targets.image_weights[:, None]
    cell_weights = qualities * image_weights
    normalizer = cell_weights.sum().clamp(min=1)

    cell_classes = targets.classes.gather(1, owners)
    wanted_scores = torch.zeros_like(logits).scatter(
        2, cell_classes[..., None], qualities[..., None]
    )
    cross_entropy = F.binary_cross_entropy_with_logits(logits, wanted_scores, reduction="none")
    focus = (logits.sigmoid() - wanted_scores).square()
    class_weights = _background_weights(centers, targets) * image_weights[..., None]

    wanted_boxes = targets.boxes.gather(1, owners[..., None].expand_as(boxes))
    box_loss = (_giou_loss(boxes, wanted_boxes) * cell_weights).sum()
    return {
        "loss_dense_cls": (cross_entropy * focus * class_weights).sum() / normalizer,
        "loss_dense_box": _BOX_LOSS_WEIGHT * box_loss / normalizer,
    }
