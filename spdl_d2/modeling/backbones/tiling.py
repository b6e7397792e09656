"""The features of a large input, from overlapping tiles that are stitched into one map.

A transformer's time and memory grow with the square of its patches. In tiles they grow in
proportion, and whatever reads the features still sees a single map.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_MARGIN = 1  # The cells beyond a tile's own part that it sees as context.


class _Span(NamedTuple):
    """Along one axis, in cells: what a tile sees, and the part of the map that it provides."""

    start: Tensor
    stop: Tensor
    own_start: Tensor
    own_stop: Tensor

    def seen(self, scale: int) -> slice:
        return slice(self.start * scale, self.stop * scale)

    def own(self, scale: int) -> slice:
        """Counted from the tile's start."""
        return slice((self.own_start - self.start) * scale, (self.own_stop - self.start) * scale)


def tiles_per_side(patches: int, tile_patches: int) -> int:
    """The least n for which n x n tiles, margins aside, have `tile_patches` or fewer; 1 for 0."""
    return max(math.ceil(math.sqrt(patches / tile_patches)), 1) if tile_patches else 1


def _spans(cells: int, count: int) -> list[_Span]:
    """`count` spans of one length. They are tensors, so that a traced graph fits any size."""
    total = torch.as_tensor(cells)
    length = torch.minimum((total + count - 1) // count + 2 * _MARGIN, total)
    spans = []
    for index in range(count):
        own_start, own_stop = total * index // count, total * (index + 1) // count
        start = torch.minimum((own_start - _MARGIN).clamp(min=0), total - length)
        spans.append(_Span(start, start + length, own_start, own_stop))
    return spans


def embed_in_tiles(
    backbone: Callable[[Tensor], dict[str, Tensor]],
    images: Tensor,
    per_side: int,
    unit: int,
    strides: dict[str, int],
) -> dict[str, Tensor]:
    """
    Args:
        backbone: gives (N, C, H, W) features by name.
        images: (N, 3, H, W), whose sides are multiples of `unit`.
        per_side: the images are cut into this many tiles across, and as many down.
        unit: the side of a cell in pixels, a multiple of every stride.
        strides: the features that are wanted, with their strides.

    Returns:
        Features of the same shapes as the backbone gives for the whole images.
    """
    rows, columns = (_spans(images.shape[axis] // unit, per_side) for axis in (2, 3))
    tiles = [images[:, :, row.seen(unit), column.seen(unit)] for row in rows for column in columns]
    if torch.jit.is_tracing():  # An exported graph should hold the backbone only once.
        joined = backbone(torch.cat(tiles))
        parts = {name: joined[name].chunk(len(tiles)) for name in strides}
    else:
        outputs = [backbone(tile) for tile in tiles]
        parts = {name: tuple(output[name] for output in outputs) for name in strides}
    stitched = {}
    for name, stride in strides.items():
        scale, in_order = unit // stride, iter(parts[name])
        strips = [
            torch.cat([next(in_order)[:, :, row.own(scale), x.own(scale)] for x in columns], dim=3)
            for row in rows
        ]
        stitched[name] = torch.cat(strips, dim=2)
    return stitched
