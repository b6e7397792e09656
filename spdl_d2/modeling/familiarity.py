"""How much a box looks like the objects that the detector trained on.

A head that has seen only dogs takes any object for one. The backbone can tell a bus from them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .two_stage.dense import cell_centers

MOST_LOOKS = 1024
# A box is familiar at the likeness that all but this share of a class's objects have to one in
# another image.
_ODD_OBJECTS = 0.1
# As cosines. Near copies say too little of new images, and a class's only image says nothing.
_LEAST_BAR, _MOST_BAR = 0.45, 0.6
_FOREIGN = 0.65  # At this share of a familiar likeness, nothing of a score is left.


def box_looks(maps: Tensor, boxes: Tensor) -> Tensor:
    """(R, C): the direction of the mean of (1, C, H, W) features in each (R, 4) box, in cells."""
    # Not by `average_pool`, since OpenCV 4 multiplies only plain matrices.
    xs, ys = cell_centers(maps).T.split(1)
    left, top, right, bottom = boxes.split(1, dim=1)
    across = (right.minimum(xs + 0.5) - left.maximum(xs - 0.5)).relu()
    down = (bottom.minimum(ys + 0.5) - top.maximum(ys - 0.5)).relu()
    cells = maps.permute(0, 2, 3, 1).reshape(xs.shape[1], maps.shape[1])
    return F.normalize((across * down) @ cells.float(), dim=1)


class Familiarity(nn.Module):
    """Until it has `remember`ed some objects, as in a run of an earlier release, all is familiar.

    Attributes:
        looks: (`count`, C), each divided by the likeness to it that is familiar; then zeros.
        is_empty: 1 or 0.
    """

    looks: Tensor
    is_empty: Tensor

    def __init__(self, channels: int, count: int = MOST_LOOKS) -> None:
        super().__init__()
        self.register_buffer("looks", torch.zeros(count, channels, dtype=torch.float16))
        self.register_buffer("is_empty", torch.ones(1, 1))

    def remember(self, looks: Tensor, classes: Tensor, images: Tensor) -> None:
        """Keep up to `count` (N, C) looks, whose (N,) classes and images are numbers."""
        nearest = (looks @ looks.T * (images[:, None] != images)).amax(1)
        bars = torch.empty(len(looks))
        for label in classes.unique():
            bars[classes == label] = nearest[classes == label].quantile(_ODD_OBJECTS)
        scaled = looks / bars.clamp(_LEAST_BAR, _MOST_BAR)[:, None]
        self.looks.copy_(F.pad(scaled, (0, 0, 0, len(self.looks) - len(looks))))
        self.is_empty.zero_()

    def forward(self, looks: Tensor) -> Tensor:
        """(R, 1) factors from 0 to 1, for the scores of boxes with these (R, C) looks."""
        likeness = (looks @ self.looks.float().T).amax(1, keepdim=True) + self.is_empty
        return ((likeness - _FOREIGN) / (1 - _FOREIGN)).clamp(0, 1)
