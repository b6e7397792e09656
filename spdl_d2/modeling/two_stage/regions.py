"""The second stage behind the dense head: it scores and corrects boxes, a batch at a time."""

import torch
from detectron2.modeling.box_regression import Box2BoxTransform
from torch import Tensor, nn
from torch.nn import functional as F

from ..box_ops import broadcast_iou, gather_rows
from ..pooling import average_pool, enlarge_xyxy
from ..unknown_classes import log_background
from .dense_loss import DenseTargets

_GRID = 6  # The outer ring of this grid lies around the box.
_MIN_SIDE = 0.2  # In cells.
_BOXES_AT_ONCE = 400  # For each image. It bounds the memory that pooling a crowd takes.
_BOX_CODER = Box2BoxTransform(weights=(10.0, 10.0, 5.0, 5.0))

_ROIS_OF_EACH_KIND = 24  # Per image: boxes of the dense head, and jittered objects.
_PROPOSAL_JITTER = 0.08
_OBJECT_JITTERS = (0.05, 0.55)  # From nearly exact to a near miss.
_SHIFT_PER_JITTER, _LOG_SCALE_PER_JITTER = 0.7, 1.3
# Between these IoUs with an object, the score that a RoI should get rises from 0 to 1.
_FOREGROUND_IOU, _CERTAIN_IOU = 0.35, 0.75
_NEAR_IOU = 0.3  # A box that overlaps another by this much is about the same object.
_APART_IOU = 0.1
_BOX_LOSS_WEIGHT = 0.35


class RegionRefiner(nn.Module):
    """A small Fast R-CNN head with class-agnostic regression.

    It pools `channels` values in each bin, and has two hidden layers of `width`.
    """

    def __init__(self, in_channels: int, num_classes: int, channels: int, width: int) -> None:
        super().__init__()
        self.reduce = nn.Linear(in_channels, channels)
        self.layers = nn.Sequential(
            *(nn.Linear(channels * _GRID**2, width), nn.LayerNorm(width), nn.ReLU()),
            *(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()),
        )
        self.classify = nn.Linear(width, num_classes + 1)
        self.regress = nn.Linear(width, 4)
        for layer, spread in ((self.classify, 0.01), (self.regress, 0.001)):
            nn.init.normal_(layer.weight, std=spread)
            nn.init.zeros_(layer.bias)

    def forward(self, features: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """
        Args:
            features: (N, C, H, W).
            boxes: (N, R, 4) xyxy, in cells.

        Returns:
            (N, R, K + 1) logits with the background last, and (N, R, 4) deltas, both float32.
        """
        top_left = boxes[..., :2]
        boxes = torch.cat([top_left, torch.maximum(boxes[..., 2:], top_left + _MIN_SIDE)], dim=-1)
        with_ring = enlarge_xyxy(boxes, _GRID / (_GRID - 2))
        reduced = self.reduce(features.permute(0, 2, 3, 1))
        if torch.jit.is_tracing() or boxes.shape[1] <= _BOXES_AT_ONCE:
            pooled = average_pool(reduced, with_ring, _GRID)
        else:
            parts = with_ring.split(_BOXES_AT_ONCE, dim=1)
            pooled = torch.cat([average_pool(reduced, part, _GRID) for part in parts], dim=1)
        vectors = self.layers(pooled.flatten(2))
        return self.classify(vectors).float(), self.regress(vectors).float()


def apply_deltas(deltas: Tensor, boxes: Tensor) -> Tensor:
    """(N, R, 4) boxes, corrected by the head's (N, R, 4) deltas."""
    return _BOX_CODER.apply_deltas(deltas.flatten(0, 1), boxes.flatten(0, 1)).reshape(boxes.shape)


@torch.no_grad()
def sample_rois(logits: Tensor, boxes: Tensor, targets: DenseTargets, size: int) -> Tensor:
    """(N, R, 4) boxes to train on: the dense head's, drawn by score, and some near the objects.

    Args:
        logits, boxes: the dense head's outputs.
        targets: what the images show.
        size: the side of the square maps, in cells.
    """
    count, is_object = _ROIS_OF_EACH_KIND, targets.valid & ~targets.ignore
    # The small terms give an image without objects something to draw.
    cell_odds = logits.amax(2).sigmoid().nan_to_num() + 1e-3
    proposals = gather_rows(boxes, torch.multinomial(cell_odds, count, count > boxes.shape[1]))
    objects = gather_rows(targets.boxes, torch.multinomial(is_object + 1e-6, count, True))
    rois = torch.cat([proposals, objects], dim=1)

    object_jitters = torch.linspace(*_OBJECT_JITTERS, count, device=rois.device)
    jitters = F.pad(object_jitters, (count, 0), value=_PROPOSAL_JITTER)[:, None]
    sides = (rois[..., 2:] - rois[..., :2]).clamp(min=_MIN_SIDE)
    shifts = sides * torch.randn_like(sides) * jitters * _SHIFT_PER_JITTER
    middles = (rois[..., :2] + rois[..., 2:]) / 2 + shifts
    sides = sides * (torch.randn_like(sides) * jitters * _LOG_SCALE_PER_JITTER).exp()
    top_left = (middles - sides / 2).clamp(0, size - _MIN_SIDE)
    bottom_right = torch.maximum((middles + sides / 2).clamp(max=size), top_left + _MIN_SIDE)
    return torch.cat([top_left, bottom_right], dim=-1).nan_to_num()


def region_loss(
    logits: Tensor, deltas: Tensor, rois: Tensor, targets: DenseTargets
) -> dict[str, Tensor]:
    """Fast R-CNN's "loss_cls" and "loss_box_reg", for the head's outputs on (N, R, 4) RoIs.

    The class targets are soft, so that a score also says how well a box fits.
    """
    ious = broadcast_iou(rois[:, :, None], targets.boxes[:, None]) * targets.valid[:, None]
    object_iou, nearest = (ious * ~targets.ignore[:, None]).max(dim=2)
    ignored_iou = (ious * targets.ignore[:, None]).amax(dim=2)
    is_foreground = object_iou >= _FOREGROUND_IOU
    wanted_score = ((object_iou - _FOREGROUND_IOU) / (_CERTAIN_IOU - _FOREGROUND_IOU)).clamp(0, 1)
    log_scores = logits.log_softmax(2)
    as_object = log_scores.gather(2, targets.classes.gather(1, nearest)[..., None])[..., 0]
    is_apart, is_unknown = object_iou < _APART_IOU, targets.background_weights == 0
    as_background = log_background(log_scores, is_unknown[:, None] & is_apart[..., None])
    cross_entropy = -wanted_score * as_object - (1 - wanted_score) * as_background

    counts = (object_iou > _NEAR_IOU) | (ignored_iou < _NEAR_IOU)
    # Away from every object, a RoI may show one that the boxes miss.
    background_weights = targets.background_weights.masked_fill(is_unknown, 1).amin(1, keepdim=True)
    weights = torch.where(is_apart, background_weights, 1) * counts
    weights = weights * targets.image_weights[:, None]

    wanted = torch.where(is_foreground[..., None], gather_rows(targets.boxes, nearest), rois)
    errors = (deltas - _deltas_between(rois, wanted)).abs().sum(-1) * is_foreground
    return {
        "loss_cls": (cross_entropy * weights).mean(),
        "loss_box_reg": _BOX_LOSS_WEIGHT * (errors * weights).mean(),
    }


def _deltas_between(boxes: Tensor, wanted: Tensor) -> Tensor:
    """As `Box2BoxTransform.get_deltas`, whose check of the boxes would make a GPU wait."""
    sides, wanted_sides = (x[..., 2:] - x[..., :2] for x in (boxes, wanted))
    shifts = (wanted[..., :2] + wanted_sides / 2) - (boxes[..., :2] + sides / 2)
    deltas = torch.cat([shifts / sides, (wanted_sides / sides).log()], dim=-1)
    return deltas * deltas.new_tensor(_BOX_CODER.weights)
