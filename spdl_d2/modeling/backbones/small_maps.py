"""A convolution that is quick on the few cells of a pooled region."""

from itertools import product

import torch
from torch import Tensor, nn


class SmallMapConv(nn.Conv2d):
    """On a 2x2 map, five of a 3x3 kernel's nine taps fall on the padding. A CPU skips those here,
    with one matrix product for each tap. The weights and the results are `nn.Conv2d`'s."""

    @classmethod
    def like(cls, conv: nn.Conv2d) -> "SmallMapConv":
        """With the weights of `conv`, which is square and has no bias, groups or dilation."""
        (size, _), (stride, _) = conv.kernel_size, conv.stride
        own = cls(conv.in_channels, conv.out_channels, size, stride, size // 2, bias=False)
        # Each tap's matrix lies in one piece in memory, so `forward` need not copy it.
        by_tap = conv.weight.detach().permute(2, 3, 0, 1).contiguous()
        own.weight = nn.Parameter(by_tap.permute(2, 3, 0, 1))
        return own

    def _cells(self, tap: int, length: int) -> tuple[slice, slice]:
        """Along one axis: the output's cells whose `tap` is on the map, and the cells it is on."""
        stride, shift = self.stride[0], tap - self.kernel_size[0] // 2
        places = [x for x in range(0, length, stride) if 0 <= x + shift < length]
        if not places:
            return slice(0), slice(0)
        first, last = places[0], places[-1]
        outputs = slice(first // stride, last // stride + 1)
        return outputs, slice(first + shift, last + shift + 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        if not maps.is_cpu or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"):
            return super().forward(maps)
        cells = maps.permute(2, 3, 0, 1).contiguous()  # (H, W, N, C)
        height, width, count, _ = cells.shape
        sides = (-(-side // self.stride[0]) for side in (height, width))
        total = cells.new_zeros(*sides, count, self.out_channels)
        taps = product(range(self.kernel_size[0]), repeat=2)
        matrices = self.weight.permute(2, 3, 0, 1).flatten(0, 1)
        for (row, column), matrix in zip(taps, matrices.unbind(), strict=True):
            (to_y, from_y), (to_x, from_x) = self._cells(row, height), self._cells(column, width)
            total[to_y, to_x] += nn.functional.linear(cells[from_y, from_x].contiguous(), matrix)
        return total.permute(2, 3, 0, 1)
