"""Attention whose memory stays bounded on Apple's GPUs too."""

import torch
from torch import Tensor
from torch.nn import functional as F

# Torch's kernels for CPUs and CUDA never store the matrix of all queries by all keys. These do.
_DEVICES_WITH_WHOLE_MATRIX = ("mps",)
_MOST_ELEMENTS = 2**25  # Of such a matrix: 134 MB in float32.


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
) -> Tensor:
    """`scaled_dot_product_attention` of (N, heads, L, D) tensors, with a (N, 1, 1, L) mask."""
    if query.device.type not in _DEVICES_WITH_WHOLE_MATRIX:
        return F.scaled_dot_product_attention(query, key, value, mask, scale=scale)
    parts = query.split(max(_MOST_ELEMENTS // key.shape[:3].numel(), 1), dim=2)
    attended = [F.scaled_dot_product_attention(x, key, value, mask, scale=scale) for x in parts]
    return torch.cat(attended, dim=2)
