"""The dense head's loss: task-aligned assignment (TOOD), quality focal loss (GFL) and GIoU."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..box_ops import PaddedTargets, broadcast_iou

_CELLS_PER_OBJECT = 10
# A cell suits an object by score ** _SCORE_POWER * IoU ** _IOU_POWER.
_SCORE_POWER = 0.5
_IOU_POWER = 4.0
_MIN_HALF_SIDE = 0.75  # In cells. An object between the cells' centers still gets some of them.
_BOX_LOSS_WEIGHT = 2.0
_VERIFIED_WEIGHT = 4.0  # Of a verified image in the loss, against a model-labelled one.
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
            background. Less than 1 suits a class whose boxes may miss some of its objects, and
            0 one of which it is unknown whether the image shows it.
    """

    boxes: Tensor
    classes: Tensor
    valid: Tensor
    ignore: Tensor
    image_weights: Tensor
    background_weights: Tensor

    @staticmethod
    def from_inputs(
        inputs: Sequence[dict[str, Any]], stride: int, num_classes: int, tagged_weight: float
    ) -> "DenseTargets":
        """Those of a model's inputs, on the CPU. `tagged_weight` is a tag's background weight."""
        instances = [image["instances"] for image in inputs]
        padded = PaddedTargets.from_instances(instances, torch.device("cpu"))
        background_weights = torch.ones(len(inputs), num_classes)
        for weights, image in zip(background_weights, inputs, strict=True):
            if not image.get("verified"):
                weights[list(image.get("tags", ()))] = tagged_weight
                weights[list(image.get("unknown", ()))] = 0
        image_weights = torch.tensor(
            [_VERIFIED_WEIGHT if image.get("verified") else 1.0 for image in inputs]
        )
        return DenseTargets(
            boxes=padded.boxes / stride,
            classes=padded.classes,
            valid=padded.is_object | padded.is_ignored,
            ignore=padded.is_ignored,
            image_weights=image_weights / image_weights.mean(),
            background_weights=background_weights,
        )

    def to(self, device: torch.device) -> "DenseTargets":
        return DenseTargets(**{name: x.to(device) for name, x in vars(self).items()})


def cells_inside(centers: Tensor, boxes: Tensor) -> Tensor:
    """(N, G, L): which of the (L, 2) centers lie in each of the (N, G, 4) boxes."""
    top_left, bottom_right = boxes[..., None].split(2, dim=2)
    half_sides = ((bottom_right - top_left) / 2).clamp(min=_MIN_HALF_SIDE)
    across, down = ((centers.T - top_left.lerp(bottom_right, 0.5)).abs() <= half_sides).unbind(2)
    return across & down


@torch.no_grad()
def assign_cells(
    logits: Tensor, boxes: Tensor, inside: Tensor, targets: DenseTargets
) -> tuple[Tensor, Tensor]:
    """Give each object the cells inside it that already detect it best.

    `inside` is from `cells_inside`, and the other arguments are those of `dense_loss`.

    Returns:
        (N, L) the index of each cell's object, and (N, L) the score that the cell should give to
        that object's class. The score is 0 for a cell that has no object.
    """
    is_object = targets.valid & ~targets.ignore
    eligible = inside & is_object[..., None]
    ious = broadcast_iou(targets.boxes[:, :, None], boxes[:, None])
    class_rows = targets.classes[..., None].expand_as(ious)
    scores = logits.transpose(1, 2).gather(1, class_rows).sigmoid()
    alignment = (scores.pow(_SCORE_POWER) * ious.pow(_IOU_POWER) + _EPSILON**2) * eligible
    best_cells = alignment.topk(min(_CELLS_PER_OBJECT, inside.shape[2]), dim=2).indices
    chosen = torch.zeros_like(eligible).scatter(2, best_cells, True) & eligible
    # A cell that several objects chose goes to the one that its box fits best.
    owners = torch.where(chosen, ious, -1).max(dim=1, keepdim=True).indices
    chosen &= torch.zeros_like(chosen).scatter(1, owners, True)
    # An object's best cell should score the best IoU that its cells reach, and the others less.
    alignment = alignment * chosen
    relative = alignment / alignment.amax(2, keepdim=True).clamp(min=_EPSILON**2)
    qualities = relative * (ious * chosen).amax(2, keepdim=True)
    return owners[:, 0], qualities.sum(1)


def _background_weights(inside: Tensor, targets: DenseTargets) -> Tensor:
    """(N, L, K): how much each cell counts as background of each class."""
    num_classes = targets.background_weights.shape[1]
    # An ignored box counts towards a second set of classes, so that one product serves both kinds.
    kinds = F.one_hot(targets.classes + num_classes * targets.ignore, 2 * num_classes)
    covered = inside.mT.float() @ (kinds * targets.valid[..., None]).float() > 0
    in_object, in_ignored = covered.split(num_classes, dim=2)
    return (targets.background_weights[:, None] * ~in_ignored).masked_fill(in_object, 1)


def _giou_loss(boxes: Tensor, wanted: Tensor) -> Tensor:
    """All four areas are computed at once, which keeps the backward pass short."""
    # With the left and the top negated, an intersection is a minimum and a side is a sum.
    outwards = boxes.new_tensor([-1, -1, 1, 1])
    boxes, wanted = boxes * outwards, wanted * outwards
    shared = torch.minimum(boxes, wanted)
    corners = torch.stack([boxes, wanted, shared, boxes + wanted - shared]).split(2, dim=-1)
    widths, heights = (corners[0] + corners[1]).relu().unbind(-1)
    area, wanted_area, intersection, hull = (widths * heights).unbind()
    union = area + wanted_area - intersection + _EPSILON
    return 2 - intersection / union - union / (hull + _EPSILON)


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
    inside = cells_inside(centers, targets.boxes)
    owners, qualities = assign_cells(logits, boxes, inside, targets)
    image_weights = targets.image_weights[:, None]
    cell_weights = qualities * image_weights
    normalizer = cell_weights.sum().clamp(min=1)

    cell_classes = targets.classes.gather(1, owners)
    wanted_scores = torch.zeros_like(logits).scatter(
        2, cell_classes[..., None], qualities[..., None]
    )
    cross_entropy = F.binary_cross_entropy_with_logits(logits, wanted_scores, reduction="none")
    focus = (logits.sigmoid() - wanted_scores).square()
    # An object's own cells show no other class, even where that one is unknown in the image.
    is_settled = (qualities > 0)[..., None] & (targets.background_weights == 0)[:, None]
    class_weights = _background_weights(inside, targets).masked_fill(is_settled, 1)
    class_weights = class_weights * image_weights[..., None]

    wanted_boxes = targets.boxes.gather(1, owners[..., None].expand_as(boxes))
    box_loss = (_giou_loss(boxes, wanted_boxes) * cell_weights).sum()
    return {
        "loss_dense_cls": (cross_entropy * focus * class_weights).sum() / normalizer,
        "loss_dense_box": _BOX_LOSS_WEIGHT * box_loss / normalizer,
    }
