"""Selective Search on a model's input, for inputs that bring no proposals."""

import torch
from torch import Tensor


def search_pixels(pixels: Tensor, width: int, height: int, *, bgr: bool) -> Tensor:
    """(R, 4) xyxy proposals for (3, H, W) pixels from 0 to 255, scaled to `width` by `height`."""
    from .selective_search import selective_search  # It loads numba, which few models need.

    rgb = (pixels.flip(0) if bgr else pixels).permute(1, 2, 0).clamp(0, 255).byte()
    return torch.from_numpy(selective_search(rgb.contiguous().cpu().numpy(), width, height))
