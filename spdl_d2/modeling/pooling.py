"""Average pooling of boxes, with a ring of context around each."""

import torch
from torch import Tensor


def enlarge_xyxy(boxes: Tensor, factor: float) -> Tensor:
    margin = (boxes[:, 2:] - boxes[:, :2]) * (factor - 1) / 2
    return boxes + torch.cat([-margin, margin], dim=1)


def average_pool(features: Tensor, boxes: Tensor, grid: int) -> Tensor:
    """The exact mean of (H, W, C) features over each cell of a grid on each box: (R, G, G, C).

    `boxes` are (R, 4) xyxy in cells of the map; what lies outside the map counts as zero. Two
    matrix products do it, at the same cost for a box of any size.
    """
    height, width, channels = features.shape
    sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=1e-3)[..., None] / grid
    edges = boxes[:, :2, None] + sides * torch.arange(grid + 1, device=boxes.device)
    covered = (edges[..., None] - torch.arange(max(height, width), device=boxes.device)).clamp(0, 1)
    weights = (covered.diff(dim=2) / sides[..., None]).to(features.dtype)
    columns = weights[:, 0, :, :width].flatten(0, 1) @ features.transpose(0, 1).flatten(1)
    cells = weights[:, 1, None, :, :height] @ columns.view(len(boxes), grid, height, channels)
    return cells  # Indexed by column, then row.
