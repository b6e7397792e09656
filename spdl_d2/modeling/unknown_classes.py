"""Classes of which it is unknown whether an image shows them, in a softmax with a background."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def unknown_mask(batched_inputs: Sequence[Mapping[str, Any]], num_classes: int) -> Tensor:
    """(N, K) bool on the CPU, from each training input's "unknown"."""
    mask = torch.zeros(len(batched_inputs), num_classes, dtype=torch.bool)
    for row, image in zip(mask, batched_inputs, strict=True):
        row[list(image.get("unknown", ()))] = True
    return mask


def log_background(log_scores: Tensor, is_unknown: Tensor) -> Tensor:
    """The log probability that a region shows the background, or else an unknown class.

    As a target, this rules out the other classes and leaves the choice among these to the network.

    Args:
        log_scores: (..., K + 1) log probabilities, with the background last.
        is_unknown: (..., K) bool.
    """
    return log_scores.masked_fill(F.pad(~is_unknown, (0, 1)), -torch.inf).logsumexp(-1)


def pool_into_background(logits: Tensor, is_unknown: Tensor) -> Tensor:
    """(..., K + 1) logits in which the (..., K) unknown classes count as the background."""
    known = logits[..., :-1].masked_fill(is_unknown, -torch.inf)
    return torch.cat([known, log_background(logits, is_unknown)[..., None]], dim=-1)
