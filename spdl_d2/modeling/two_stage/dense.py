"""A dense detection head: class scores and one box for every cell of a feature map."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..attention import attend

_PRIOR_SCORE = 0.01  # Every cell starts as background, as in RetinaNet.
_EMBEDDING_CHANNELS = 29  # With the three channels of the distance term, 32.
_EMBEDDING_LENGTH = 3.0  # Its square is the inverse temperature of the attention.
_START_REACH = 4.0  # In cells: the standard deviation of the attention before training.
_MAX_LOG_FACTOR = 3.0  # Bounds the learnt factors, so that no exponential overflows.
# The linear class scores read the backbone's features, which are larger than the head's own.
_LINEAR_SCORE_SCALE = 0.25


def cell_centers(features: Tensor) -> Tensor:
    """(H * W, 2) float32 x and y of the centers of the cells of (..., H, W) features."""
    height, width = features.shape[-2:]
    rows = torch.arange(height, device=features.device, dtype=torch.float32) + 0.5
    columns = torch.arange(width, device=features.device, dtype=torch.float32) + 0.5
    ys, xs = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([xs, ys], dim=-1).flatten(0, 1)


def attended_extent(embeddings: Tensor, reach: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell, where the nearby cells with a similar embedding lie.

    Args:
        embeddings: (N, L, D). The dot product of two says how much they look like one object.
        reach: (N, L, 1), the standard deviation in cells of each cell's preference for near cells.
        centers: (L, 2), the cells' positions.

    Returns:
        The (N, L, 2) center and (N, L, 2) half sides of the box that has the same mean and
        variance as each cell's attention.
    """
    origin = centers.mean(0)  # Small coordinates keep the variance exact in float32.
    positions = (centers - origin).expand(embeddings.shape[0], -1, -1)
    squares = positions.square()
    # -|p - q|^2 / (2 reach^2) is a dot product too, but for a term that the softmax cancels.
    sharpness = reach.pow(-2)
    queries = torch.cat([embeddings, positions * sharpness, -sharpness / 2], dim=-1)
    keys = torch.cat([embeddings, positions, squares.sum(-1, keepdim=True)], dim=-1)
    # The fused kernel, which never stores the (L, L) attention, needs values as wide as the keys.
    values = torch.cat([positions, squares, torch.zeros_like(keys[..., 4:])], dim=-1)
    moments = attend(queries[:, None], keys[:, None], values[:, None], scale=1.0)[:, 0]
    mean, mean_square = moments[..., :4].split(2, dim=-1)
    variance = (mean_square - mean.square()).relu()
    # A run of n whole cells has the variance (n^2 - 1) / 12.
    return mean + origin, (3 * variance + 0.25).sqrt()


class _MixingBlock(nn.Module):
    """Depthwise convolutions and a linear layer, with a skip connection, on (N, H, W, C)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        # On a CPU, two 3x3 kernels train several times faster than one of 5x5.
        self.spatial = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels),
        )
        self.norm = nn.LayerNorm(channels)
        self.linear = nn.Linear(channels, channels)

    def forward(self, cells: Tensor) -> Tensor:
        mixed = self.spatial(cells.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return cells + self.linear(F.relu(self.norm(mixed)))


class DenseHead(nn.Module):
    """A one-stage detector for the single feature map of a vision transformer.

    Each cell attends to the cells that seem to be of the same object. The mean and the spread of
    that attention give its box, up to a learnt correction. Boxes of any size thus come from one
    map, and few examples are enough to learn them.

    Args:
        in_channels: the channels of the feature map.
        num_classes: K, without a background class.
        channels: the head's own width.
        num_blocks: how many convolution blocks mix neighbouring cells.
    """

    def __init__(
        self, in_channels: int, num_classes: int, channels: int = 128, num_blocks: int = 3
    ) -> None:
        super().__init__()
        self.reduce = nn.Linear(in_channels, channels)
        self.input_norm = nn.LayerNorm(channels)
        self.blocks = nn.Sequential(*(_MixingBlock(channels) for _ in range(num_blocks)))
        self.output_norm = nn.LayerNorm(channels)
        self.classify = nn.Linear(channels, num_classes)
        self.classify_linearly = nn.Linear(in_channels, num_classes, bias=False)
        self.embed = nn.Linear(channels, _EMBEDDING_CHANNELS)
        self.log_factors = nn.Linear(channels, 5)  # Of the reach, and of the box's four sides.
        nn.init.normal_(self.classify.weight, std=0.01)
        nn.init.constant_(self.classify.bias, math.log(_PRIOR_SCORE / (1 - _PRIOR_SCORE)))
        nn.init.zeros_(self.classify_linearly.weight)
        nn.init.zeros_(self.log_factors.weight)
        nn.init.zeros_(self.log_factors.bias)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """
        Args:
            features: (N, C, H, W), fastest in the channels-last memory format.

        Returns:
            (N, H * W, K) logits for a sigmoid, and (N, H * W, 4) xyxy boxes in cells, not clipped.
            Both are float32, and the cells are in row-major order.
        """
        tokens = features.permute(0, 2, 3, 1)
        hidden = self.blocks(self.input_norm(self.reduce(tokens)))
        hidden = self.output_norm(hidden).flatten(1, 2)
        linear_logits = self.classify_linearly(tokens).flatten(1, 2).float()
        logits = self.classify(hidden).float() + _LINEAR_SCORE_SCALE * linear_logits
        embeddings = self.embed(hidden).float()
        factors = self.log_factors(hidden).float().clamp(-_MAX_LOG_FACTOR, _MAX_LOG_FACTOR).exp()
        reach, near_sides, far_sides = factors.split([1, 2, 2], dim=-1)
        with torch.autocast(features.device.type, enabled=False):  # Positions need float32.
            # Of equal length, so that every cell is most like itself.
            embeddings = F.normalize(embeddings, dim=-1) * _EMBEDDING_LENGTH
            center, half_sides = attended_extent(
                embeddings, _START_REACH * reach, cell_centers(features)
            )
        top_left, bottom_right = center - half_sides * near_sides, center + half_sides * far_sides
        return logits, torch.cat([top_left, bottom_right], dim=-1)
