"""Keeping the classes that a round does not teach, by a loss towards the last round's scores."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ..meta_arch import Input


def untaught_mask(batched_inputs: Sequence[Input], num_classes: int) -> Tensor:
    """(N, K) bool on the CPU: the round's "masked_classes", and each image's tags without a box.

    Such a tag lost the image to another class. Its object is still there, among the background.
    """
    mask = torch.zeros(len(batched_inputs), num_classes, dtype=torch.bool)
    for row, image in zip(mask, batched_inputs, strict=True):
        row[[*image["masked_classes"], *image["tags"]]] = True
        row[image["instances"].gt_classes] = False
    return mask


def distillation_loss(logits: Tensor, last_logits: Tensor, is_held: Tensor) -> Tensor:
    """How far the held classes' log odds against the background have moved, on average.

    Probabilities would not do: on most RoIs they are so near 0 that they could drift unnoticed.

    Args:
        logits, last_logits: (N, R, K + 1), with the background last.
        is_held: (N, R, K) bool, False throughout for padding.
    """
    now, before = (x[..., :-1] - x[..., -1:] for x in (logits, last_logits))
    errors = F.smooth_l1_loss(now, before, reduction="none")
    return (errors * is_held).sum() / is_held.sum().clamp(min=1)
