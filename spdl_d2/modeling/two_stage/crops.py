"""Augmentation of cached features: random crops, resized to one grid so that a batch stacks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from ..box_ops import gather_rows
from .dense_loss import DenseTargets

Aim = Sequence[float] | None  # An xyxy box in the cells of a map.

_MAX_STRETCH = 1.25  # Of the width against the height.
_MIN_VISIBLE_SHARE = 0.65  # An object of which a crop shows less is ignored.


@dataclass(frozen=True)
class FeatureCrops:
    """A batch of crops, and the way from each image's cells to its crop's.

    The boxes are few, so all but the features stays on the CPU.

    Attributes:
        features: (N, C, size, size), channels-last, and zero beyond the image.
        windows: (N, 4) xyxy, the part of each image's map that its crop shows.
        scales, shifts: (N, 2). The point p of an image is p * scale + shift in its crop.
    """

    features: Tensor
    windows: Tensor
    scales: Tensor
    shifts: Tensor

    def apply_boxes(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """(N, B, 4) xyxy boxes moved into the crops and clipped, and (N, B) their visible share."""
        corners = boxes.unflatten(-1, (2, 2))
        clipped = corners.clamp(self.windows[:, None, None, :2], self.windows[:, None, None, 2:])
        area, visible_area = (x.diff(dim=2).prod(-1)[..., 0] for x in (corners, clipped))
        moved = clipped * self.scales[:, None, None] + self.shifts[:, None, None]
        return moved.flatten(2), visible_area / area.clamp(min=1e-9)

    def apply_targets(self, targets: DenseTargets) -> DenseTargets:
        """Targets in the cells of the whole images, as targets of the crops."""
        boxes, visible = self.apply_boxes(targets.boxes)
        return replace(
            targets,
            boxes=boxes,
            valid=targets.valid & (visible > 0),
            ignore=targets.ignore | (visible < _MIN_VISIBLE_SHARE),
        )


def choose_aims(targets: DenseTargets, odds: float) -> list[Aim]:
    """For that share of the images, one of their objects at random."""
    is_object = targets.valid & ~targets.ignore
    rows = torch.multinomial(is_object + 1e-9, 1)
    is_aimed = is_object.any(1) & (torch.rand(len(rows)) < odds)
    boxes = gather_rows(targets.boxes, rows)[:, 0].tolist()
    return [box if aimed else None for box, aimed in zip(boxes, is_aimed.tolist(), strict=True)]


def _place(
    length: int, size: int, zoom: float, draws: Sequence[float], shown: Sequence[float] | None
) -> tuple[slice, slice]:
    """Along one axis, the cells that are taken from the map and those they fill in the crop.

    They include the cells between the two ends of `shown`, as far as those fit.
    """
    taken = min(max(round(size / zoom), 1), length)
    filled = min(max(round(taken * zoom), 1), size)
    starts = sorted([math.ceil(shown[1]) - taken, int(shown[0])]) if shown else [0, length]
    first, last = (min(max(x, 0), length - taken) for x in starts)
    source = first + int(draws[0] * (last - first + 1))
    destination = int(draws[1] * (size - filled + 1))
    return slice(source, source + taken), slice(destination, destination + filled)


def random_crops(
    features: Sequence[Tensor],
    size: int = 24,
    zooms: tuple[float, float] = (0.6, 1.4),
    dtype: torch.dtype | None = None,
    aims: Sequence[Aim] | None = None,
) -> FeatureCrops:
    """Zoom, stretch and crop each map at random, with torch's global generator.

    Args:
        features: N maps, (C, H, W) each, of any sizes, fastest if C is their innermost dimension.
        size: the side of the crops, in cells.
        zooms: the least and the most by which a map is enlarged.
        dtype: of the crops, if not that of the maps.
        aims: for each map, what its crop must show whole, if anything.
    """
    first = features[0]
    crops = first.new_zeros(len(features), size, size, len(first), dtype=dtype).permute(0, 3, 1, 2)
    geometry = []
    for index, image in enumerate(features):
        zoom_draw, stretch_draw, *place_draws = torch.rand(6).tolist()
        zoom = zooms[0] * (zooms[1] / zooms[0]) ** zoom_draw
        stretch = math.sqrt(_MAX_STRETCH) ** (2 * stretch_draw - 1)
        if aim := aims[index] if aims else None:
            sides = (aim[2] - aim[0]) * stretch, (aim[3] - aim[1]) / stretch
            zoom = min(zoom, size / max(*sides, 1))
        across, down = (aim[::2], aim[1::2]) if aim else (None, None)
        rows, crop_rows = _place(image.shape[1], size, zoom / stretch, place_draws[:2], down)
        columns, crop_columns = _place(
            image.shape[2], size, zoom * stretch, place_draws[2:], across
        )
        height, width = crop_rows.stop - crop_rows.start, crop_columns.stop - crop_columns.start
        # With the batch's axis outermost, torch sees that this is channels-last, its fast way.
        window = image.permute(1, 2, 0)[None, rows, columns].permute(0, 3, 1, 2)
        resized = F.interpolate(window, (height, width), mode="bilinear")
        crops[index, :, crop_rows, crop_columns] = resized[0]
        scale_x, scale_y = width / window.shape[3], height / window.shape[2]
        shift_x = crop_columns.start - columns.start * scale_x
        shift_y = crop_rows.start - rows.start * scale_y
        corners = [columns.start, rows.start, columns.stop, rows.stop]
        geometry.append([*corners, scale_x, scale_y, shift_x, shift_y])
    return FeatureCrops(crops, *torch.tensor(geometry).split([4, 2, 2], dim=1))
