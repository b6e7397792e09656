"""A closer look at small objects: the detector runs again on enlarged windows around them.

A box is only as exact as the cells under it, so a small object's box comes out too large, and
small neighbours merge. In a window they are as large as the objects that the detector knows best.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from ..box_ops import areas, broadcast_intersection
from ..inputs import ReadPixels, Size, far_corner
from ..loops import repeat
from ..postprocessing import Detections, Postprocessing, RegionScores

WINDOW_PATCHES = 400
_LEAST_SCORE = 0.25  # Of a detection that is worth a window.
# These lengths are in cells of the whole image's map.
_SMALL_SIDE = 7  # A box is small below this mean side, unless it is longer than the next.
_WINDOW_SIDE = 10  # The least. At WINDOW_PATCHES it is enlarged twice.
_SEEN_MARGIN = 0.5  # An earlier window serves a box that it holds with this much around it.
_CUT_MARGIN = 0.3  # A box this near to a window's side may be a part of something larger.
_WINDOW_PER_BOX = 1.5  # A window's side is at least so many times its box's longer one.
_OUTDATED_SCORE = 0.6  # The factor for a small box of the whole image that a window shows better.
_PIECE_SHARE = 0.8  # A box with more of its area in another box is a piece of that one.
_ROUNDING = 1e-3  # Lengths that differ by less count as equal.


def _longer_sides(boxes: Tensor) -> Tensor:
    return torch.maximum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])


def _is_small(boxes: Tensor) -> Tensor:
    return (areas(boxes) < _SMALL_SIDE**2) & (_longer_sides(boxes) <= _WINDOW_SIDE)


def _is_inside(boxes: Tensor, window: Tensor, grid: Tensor, margin: float) -> Tensor:
    """(N,): which boxes keep `margin` clear of those sides of the window that cut the image."""
    outwards = window.new_tensor([-1, -1, 1, 1])
    cuts = torch.cat([window[:2], grid - window[2:]]) > _ROUNDING
    clearances = (window - boxes) * outwards
    return (cuts & (clearances < margin - _ROUNDING)).long().sum(1) == 0


def shown_whole(boxes: Tensor, window: Tensor, grid: Tensor) -> Tensor:
    """(N,): which boxes are not cut by the window. The arguments are in cells."""
    return _is_inside(boxes, window, grid, _CUT_MARGIN)


def _holder_scores(boxes: Tensor, holders: Detections, classes: Tensor) -> Tensor:
    """(R, K): for (R, 4) boxes and (K,) classes, the best score of a holder around the box."""
    shared = broadcast_intersection(boxes[:, None], holders.boxes)
    is_piece = shared > _PIECE_SHARE * areas(boxes)[:, None]
    by_class = holders.scores[:, None] * (holders.classes[:, None] == classes)
    # A last holder that scores 0, since there may be no other.
    return F.pad(is_piece[..., None] * by_class, (0, 0, 0, 1)).amax(1)


def choose_windows(boxes: Tensor, grid: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Windows that show the small ones of `boxes`, the earlier ones first.

    Args:
        boxes: (N, 4) xyxy in cells, as the windows are.
        grid: (2,) the map's width and height in cells.

    Returns:
        (`limit`, 4) windows, and how many of the first ones are needed.
    """
    # A last box that is not small, so that there is always one to choose.
    boxes = torch.cat([boxes, boxes.new_tensor([[0, 0, _SMALL_SIDE + 1, _SMALL_SIDE + 1]])])
    sides = (_WINDOW_PER_BOX * _longer_sides(boxes)).clamp(min=_WINDOW_SIDE)
    sides = torch.minimum(sides[:, None], grid)
    corners = torch.minimum(((boxes[:, :2] + boxes[:, 2:] - sides) / 2).clamp(min=0), grid - sides)
    own_windows = torch.cat([corners, corners + sides], dim=1)
    waiting, windows, needed = _is_small(boxes), [], []
    for _ in range(limit):
        any_waiting, first = waiting.float().max(0)
        windows.append(own_windows[first])
        needed.append(any_waiting)
        waiting = waiting & ~_is_inside(boxes, windows[-1], grid, _SEEN_MARGIN)
    return torch.stack(windows), torch.stack(needed).sum().long()


@dataclass(frozen=True)
class Zoom:
    """
    Attributes:
        score_window: resizes (3, H, W) pixels and finds the regions in them, with one box for all
            classes. It returns them as a batch of one, and the size that they refer to.
        postprocessing: the detector's, which tells what is worth a window.
        cell: the side of a cell in the input's pixels.
        limit: the most windows in an image.
        piece_penalty: a window cannot tell a tail from a small aeroplane. So where it cuts a
            detection, its boxes of that class within it lose this share of their score, times
            the detection's score.
    """

    score_window: Callable[[Tensor], tuple[RegionScores, Size]]
    postprocessing: Postprocessing
    cell: int
    limit: int
    piece_penalty: float

    def _look(self, pixels: Tensor, window: Tensor, input_corner: Tensor) -> RegionScores:
        """The regions in a window, which is xyxy in fractions, in the whole input's pixels."""
        image_corner = far_corner((pixels.shape[1], pixels.shape[2])).to(window.device)
        exact = window.clamp(max=1) * image_corner
        widened = torch.cat([exact[:2].floor(), exact[2:].ceil()])
        left, top, right, bottom = widened.long().cpu().unbind()
        (scores, boxes, proposals), size = self.score_window(pixels[:, top:bottom, left:right])
        start, end = (widened / image_corner * input_corner).split(2)
        scale, shift = (end - start).repeat(2) / far_corner(size).to(end.device), start.repeat(2)
        return RegionScores(scores, boxes * scale + shift, proposals * scale + shift)

    def __call__(self, regions: RegionScores, size: Size, read_pixels: ReadPixels) -> RegionScores:
        """One image's regions, joined by those of its windows.

        Args:
            regions: what was found in the whole image, as a batch of one.
            size: the height and width of that input.
            read_pixels: gives the image. It is called only if there is a window.
        """
        input_corner = far_corner(size).to(regions.boxes.device)
        grid, first_boxes = input_corner[:2] / self.cell, regions.boxes[0, :, 0] / self.cell
        likely = replace(self.postprocessing, min_score=_LEAST_SCORE)
        found = likely(regions.scores[0], regions.boxes[0])
        windows, count = choose_windows(found.boxes / self.cell, grid, self.limit)
        classes = torch.arange(regions.scores.shape[2], device=grid.device)

        def add_window(turn: Tensor, seen: Tensor, *so_far: Tensor) -> Sequence[Tensor]:
            window = windows[turn]
            closer = self._look(read_pixels(), window / grid.repeat(2), input_corner)
            whole = shown_whole(closer.boxes[0, :, 0] / self.cell, window, grid)
            is_cut = ~shown_whole(found.boxes / self.cell, window, grid)
            cut = found._replace(scores=found.scores * is_cut)
            penalties = self.piece_penalty * _holder_scores(closer.boxes[0, :, 0], cut, classes)
            closer = closer._replace(scores=closer.scores * whole[:, None] * (1 - penalties))
            joined = (torch.cat(pair, dim=1) for pair in zip(so_far, closer, strict=True))
            return seen | shown_whole(first_boxes, window, grid), *joined

        nothing_seen = torch.zeros_like(first_boxes[:, 0], dtype=torch.bool)
        seen, scores, boxes, proposals = repeat(count, add_window, [nothing_seen, *regions])
        factors = torch.where(seen & _is_small(first_boxes), _OUTDATED_SCORE, 1.0)
        first_scores, closer_scores = scores[:, : seen.shape[0]], scores[:, seen.shape[0] :]
        scores = torch.cat([first_scores * factors[:, None], closer_scores], dim=1)
        return RegionScores(scores, boxes, proposals)
