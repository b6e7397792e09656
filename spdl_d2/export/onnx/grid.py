"""Fixed proposals, which stand in for Selective Search where that cannot run."""

import math

import torch
from torch import Tensor

_SIDES = 6  # How many lengths a side can have,
_SHORTEST_SIDE = 0.1  # from this share of the image's side up to all of it.
_STEP = 0.6  # Between neighbouring boxes, as a share of their side.
_MOST_ELONGATED = 2.6  # The greatest ratio of a box's two shares,
_LONG_SIDE = 0.6  # unless one is this long: there are few such boxes, so they cost little.


def _spans(length: float) -> Tensor:
    """(N, 2) starts and ends of spans of this length, spread evenly from 0 to 1."""
    steps = math.ceil((1 - length) / (_STEP * length))
    starts = torch.linspace(0, 1 - length, steps + 1)
    return torch.stack([starts, starts + length], dim=1)


def grid_proposals() -> Tensor:
    """(R, 4) xyxy boxes, as fractions of the image's width and height."""
    lengths = [_SHORTEST_SIDE ** (index / (_SIDES - 1)) for index in range(_SIDES)]
    boxes = [
        [left, top, right, bottom]
        for width in lengths
        for height in lengths
        if max(width / height, height / width) <= _MOST_ELONGATED
        or max(width, height) >= _LONG_SIDE
        for left, right in _spans(width).tolist()
        for top, bottom in _spans(height).tolist()
    ]
    return torch.tensor(boxes)
