"""Average pooling of boxes, and stacking feature maps of different sizes."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

# A CPU compiles and keeps a kernel for every shape of matrix, so the shapes should be few.
_CELLS_MULTIPLE = 256


def enlarge_xyxy(boxes: Tensor, factor: float) -> Tensor:
    """(..., 4) boxes with their sides multiplied by `factor`, around their centres."""
    margin = (boxes[..., 2:] - boxes[..., :2]) * (factor - 1) / 2
    return boxes + torch.cat([-margin, margin], dim=-1)


def _cell_weights(start: Tensor, end: Tensor, grid: int, length: int) -> Tensor:
    """(N, R, grid, length): along one axis, each map cell's weight in each grid cell's mean."""
    step = ((end - start).clamp(min=1e-3) / grid)[..., None]
    edges = start[..., None] + step * torch.arange(grid + 1, device=start.device)
    covered = (edges[..., None] - torch.arange(length, device=start.device)).clamp(0, 1)
    return (covered[:, :, 1:] - covered[:, :, :-1]) / step[..., None]


def average_pool(features: Tensor, boxes: Tensor, grid: int) -> Tensor:
    """The exact mean of the features over each cell of a grid on each box.

    Two matrix products do it, at the same cost for a box of any size. On a CPU that is several
    times faster than RoIAlign. What lies outside the map counts as zero.

    Args:
        features: (N, H, W, C).
        boxes: (N, R, 4) xyxy, in cells of the map.

    Returns:
        (N, R, grid, grid, C), indexed by column and then by row.
    """
    images, height, width, channels = features.shape
    across = _cell_weights(boxes[..., 0], boxes[..., 2], grid, width).to(features.dtype)
    down = _cell_weights(boxes[..., 1], boxes[..., 3], grid, height).to(features.dtype)
    columns = across.flatten(1, 2) @ features.transpose(1, 2).flatten(2)
    return down[:, :, None] @ columns.reshape(images, -1, grid, height, channels)


def stack_padded(maps: Sequence[Tensor], per_cell: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a layer to every cell of N maps, and stack the results with zeros as padding.

    Args:
        maps: (C, H, W) each, of any heights and widths.
        per_cell: from (cells, C) to (cells, D).

    Returns:
        (N, greatest H, greatest W, D).
    """
    flat = [x.permute(1, 2, 0).flatten(0, 1) for x in maps]
    sizes = [tuple(x.shape[1:]) for x in maps]
    if len(set(sizes)) == 1:
        return per_cell(torch.cat(flat)).view(len(maps), *sizes[0], -1)
    filler = flat[0].new_zeros(-sum(map(len, flat)) % _CELLS_MULTIPLE, flat[0].shape[1])
    cells = per_cell(torch.cat([*flat, filler]))
    # One lookup places all cells. The padding points at a row of zeros after them.
    rows, first = np.full((len(maps), *np.max(sizes, axis=0)), len(cells)), 0
    for image_rows, (height, width) in zip(rows, sizes, strict=True):
        image_rows[:height, :width] = first + np.arange(height * width).reshape(height, width)
        first += height * width
    lookup = torch.from_numpy(rows.ravel()).to(cells.device)
    return F.pad(cells, (0, 0, 0, 1)).index_select(0, lookup).view(*rows.shape, -1)
