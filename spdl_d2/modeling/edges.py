"""The edge refiner: a small network that moves a box's sides onto the object's edges.

A grid of 14-pixel patches cannot place an edge, so this looks at the pixels around each box. It
knows no classes. The backbone's features tell it which of the things there the box is about.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .pooling import enlarge_xyxy

WINDOW = 1.6  # The sides of the window that it sees, in the box's sides.
_PIXELS, BINS, _CELLS = 64, 32, 16  # Across a window: its input, its output and its inner maps.
_FINE_CHANNELS, _CHANNELS, _TOKEN_CHANNELS = 16, 40, 16
_DILATIONS = (1, 2, 4, 2)
_CORE = 0.6  # The share of a box's sides that is taken to be surely the object.
_MASK_LOSS_WEIGHT = 2.0
_BOX_SPREAD = 0.07  # How far off a detector's edge usually is, in the box's sides.


class EdgeLogits(NamedTuple):
    """For B windows, each divided into BINS columns and as many rows."""

    sides: Tensor  # (B, 4, BINS): where the left, top, right and bottom edges lie.
    mask: Tensor  # (B, BINS, BINS): where the object is.


def _centres(count: int, like: Tensor) -> Tensor:
    """Of `count` equal parts of the range from 0 to 1."""
    return (torch.arange(count, device=like.device, dtype=torch.float32) + 0.5) / count


def _grid(boxes: Tensor, count: int) -> Tensor:
    """(B, count, count, 2) points over each box's window, for `grid_sample`."""
    windows, steps = 2 * enlarge_xyxy(boxes, WINDOW) - 1, _centres(count, boxes)
    points = windows[:, None, :2] + steps[:, None] * (windows[:, None, 2:] - windows[:, None, :2])
    across, down = points[:, None, :, :1], points[:, :, None, 1:]
    return torch.cat([across.expand(-1, count, -1, -1), down.expand(-1, -1, count, -1)], dim=3)


def sample_windows(maps: Tensor, boxes: Tensor, count: int) -> Tensor:
    """(B, C, count, count): one image's (C, H, W) maps in each box's window, zero beyond them."""
    grid = _grid(boxes, count).reshape(1, -1, count, 2)
    samples = F.grid_sample(maps[None].float(), grid, align_corners=False)
    return samples.reshape(maps.shape[0], -1, count, count).transpose(0, 1)


def _coverage(boxes: Tensor, rows: int, columns: int) -> Tensor:
    """(B, rows * columns): how much of each cell of a map lies in each box."""

    def along(start: Tensor, end: Tensor, count: int) -> Tensor:
        cells = torch.arange(count, device=boxes.device)
        return (end[:, None] * count - cells).clamp(0, 1) - (start[:, None] * count - cells).clamp(
            0, 1
        )

    across, down = along(boxes[:, 0], boxes[:, 2], columns), along(boxes[:, 1], boxes[:, 3], rows)
    return (down[:, :, None] * across[:, None]).flatten(1)


def _likeness(features: Tensor, boxes: Tensor) -> Tensor:
    """(B, 3, H, W): how much each patch looks like a box's core, its whole and its surroundings."""
    rows, columns = features.shape[1:]
    tokens = features.flatten(1).float()
    tokens = F.normalize(tokens - tokens.mean(1, keepdim=True) / 2, dim=0)
    core, whole, window = (
        _coverage(enlarge_xyxy(boxes, factor), rows, columns) for factor in (_CORE, 1, WINDOW)
    )
    looks = F.normalize(torch.stack([core, whole, window - whole], dim=1) @ tokens.T, dim=2)
    return (looks @ tokens).reshape(-1, 3, rows, columns)


def _layer(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Module:
    padding = dilation * (size - 1) // 2
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def _near_own_edges(sharpness: float) -> Tensor:
    """(4, BINS) logits, which peak where the box has its sides."""
    own = 0.5 + torch.tensor([-1, -1, 1, 1]) / (2 * WINDOW)
    return -sharpness * (_centres(BINS, own) - own[:, None]).abs()


class EdgeRefiner(nn.Module):
    """All boxes here are xyxy in fractions of the image.

    Args:
        in_channels: the channels of the backbone's features.
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.project = nn.Linear(in_channels, _TOKEN_CHANNELS, bias=False)
        nn.init.zeros_(self.project.weight)  # It also works without: see `windows`.
        self.fine = _layer(4, _FINE_CHANNELS, 4, stride=2)
        self.coarse = _layer(_FINE_CHANNELS, _CHANNELS, 4, stride=2)
        self.join = _layer(_CHANNELS + _TOKEN_CHANNELS + 3, _CHANNELS, 1)
        self.places = nn.Parameter(torch.zeros(1, _CHANNELS, _CELLS, _CELLS))
        self.compare = _layer(2 * _CHANNELS, _CHANNELS, 1)
        self.blocks = nn.ModuleList(_layer(_CHANNELS, _CHANNELS, dilation=x) for x in _DILATIONS)
        self.up = nn.Conv2d(_CHANNELS, _FINE_CHANNELS, 1)
        self.decode = _layer(_FINE_CHANNELS, _FINE_CHANNELS)
        self.predict = nn.Conv2d(_FINE_CHANNELS, 5, 1)
        # Before it sees anything, it expects each edge where the box has it.
        self.bias = nn.Parameter(_near_own_edges(10))

    @torch.no_grad()
    def switch_off(self) -> None:
        """It then leaves boxes where they are. That is in its weights, and is stored with them."""
        self.predict.weight.zero_()
        self.bias.copy_(_near_own_edges(40))

    def windows(self, pixels: Tensor, features: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """What the network sees of one image's (B, 4) boxes.

        Args:
            pixels: (3, H, W) RGB from 0 to 255, at any resolution.
            features: (C, rows, columns), the backbone's.

        Returns:
            (B, 4, _PIXELS, _PIXELS): colours, and what lies within the image; and (B, C', _CELLS,
            _CELLS): three maps of likeness, which any backbone gives, and projected features.
        """
        colours = torch.cat([pixels / 64 - 2, torch.ones_like(pixels[:1], dtype=torch.float32)])
        likeness = F.grid_sample(
            _likeness(features, boxes), _grid(boxes, _CELLS), align_corners=False
        )
        tokens = torch.cat([4 * likeness, self._projected(features, boxes)], dim=1)
        return sample_windows(colours, boxes, _PIXELS), tokens

    def _projected(self, features: Tensor, boxes: Tensor) -> Tensor:
        """Both steps are linear. Projecting first is faster, but MPS has no gradient for it."""
        if torch.is_grad_enabled() and self.project.weight.requires_grad:
            samples = sample_windows(features, boxes, _CELLS)
            return self.project(samples.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        projected = self.project(features.permute(1, 2, 0).float()).permute(2, 0, 1)
        return sample_windows(projected, boxes, _CELLS)

    @staticmethod
    def without_projection(tokens: Tensor) -> Tensor:
        """Of what `windows` gave, only the maps of likeness."""
        return F.pad(tokens[:, :-_TOKEN_CHANNELS], (0, 0, 0, 0, 0, _TOKEN_CHANNELS))

    def logits(self, colours: Tensor, tokens: Tensor) -> EdgeLogits:
        """For what `windows` gave."""
        fine = self.fine(colours.contiguous(memory_format=torch.channels_last))
        coarse = self.coarse(fine)
        tokens = tokens.to(coarse.dtype).contiguous(memory_format=torch.channels_last)
        hidden = self.join(torch.cat([coarse, tokens], dim=1))
        margin = round(_CELLS * (1 - _CORE / WINDOW) / 2)
        core = hidden[:, :, margin:-margin, margin:-margin].mean((2, 3), keepdim=True)
        hidden = self.compare(torch.cat([hidden, (hidden - core).abs()], dim=1))
        hidden = hidden + self.places.to(hidden.dtype)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        enlarged = F.interpolate(self.up(hidden), scale_factor=2.0, mode="bilinear")
        maps = self.predict(self.decode(fine + enlarged)).float()
        # An edge lies in a column, or a row, if the object's outline touches it anywhere.
        upright, level = maps[:, :2].logsumexp(2), maps[:, 2:4].logsumexp(3)
        sides = torch.stack([upright[:, 0], level[:, 0], upright[:, 1], level[:, 1]], dim=1)
        return EdgeLogits(sides + self.bias, maps[:, 4])

    def _moved(self, pixels: Tensor, features: Tensor, boxes: Tensor) -> Tensor:
        odds = self.logits(*self.windows(pixels, features, boxes)).sides.softmax(2)
        places = _centres(BINS, boxes)
        mean = (odds * places).sum(2)
        variance = (odds * (places - mean[..., None]).square()).sum(2) * WINDOW**2
        windows = enlarge_xyxy(boxes, WINDOW)
        corners, sides = windows[:, :2].repeat(1, 2), (windows[:, 2:] - windows[:, :2]).repeat(1, 2)
        # Two estimates of each edge, weighted by their precision: the box's, and the network's.
        trust = _BOX_SPREAD**2 / (_BOX_SPREAD**2 + variance)
        return (boxes + trust * (corners + mean * sides - boxes)).clamp(0, 1)

    def forward(self, pixels: Tensor, features: Tensor, boxes: Tensor, passes: int) -> Tensor:
        """The (B, 4) refined boxes. A side moves less where the network sees no clear edge.

        The first three arguments are those of `windows`.
        """
        for _ in range(passes):
            moved = self._moved(pixels, features, boxes)
            is_box = (moved[:, 2:] > moved[:, :2]).all(1, keepdim=True)
            boxes = torch.where(is_box, moved, boxes)
        return boxes


def edge_loss(logits: EdgeLogits, boxes: Tensor, wanted: Tensor, masks: Tensor | None) -> Tensor:
    """
    Args:
        logits: the refiner's, for the (B, 4) `boxes`.
        wanted: (B, 4), where their edges should be.
        masks: (B, BINS, BINS), the objects in the windows, if they are known.
    """
    windows = enlarge_xyxy(boxes, WINDOW)
    places = (wanted - windows[:, :2].repeat(1, 2)) / (windows[:, 2:] - windows[:, :2]).repeat(1, 2)
    centres = _centres(BINS, boxes)
    # The two nearest bins share each edge, so that their mean is exact.
    distances = (places.clamp(centres[0], centres[-1])[..., None] - centres).abs()
    shares = (1 - BINS * distances).clamp(min=0)
    loss = -(shares * logits.sides.log_softmax(2)).sum(2).mean()
    if masks is not None:
        loss = loss + _MASK_LOSS_WEIGHT * F.binary_cross_entropy_with_logits(logits.mask, masks)
    return loss


def jitter_boxes(boxes: Tensor, most: float) -> Tensor:
    """(B, 4) boxes as a detector might give them: each side off by up to about `most` sides."""
    sides = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    spread = most * torch.rand_like(boxes[:, :1]).clamp(min=0.15)
    outwards = torch.randn_like(boxes) * spread + torch.randn_like(spread) * spread / 2
    moved = boxes + sides * outwards.clamp(-0.28, 0.6) * boxes.new_tensor([-1, -1, 1, 1])
    return moved.clamp(0, 1)
