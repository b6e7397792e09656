"""A closer look at small objects: the detector runs again on enlarged windows around them.

A box is only as exact as the cells under it, so a small object's box comes out too large, and
small neighbours merge. In a window they are as large as the objects that the detector knows best.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..structures.boxes import area_xyxy, inside_xyxy
from .inputs import crop_window
from .postprocessing import RegionScores

if TYPE_CHECKING:
    from .meta_arch import Size, SpdlDetector

ReadImage = Callable[[], np.ndarray]  # Gives (H, W, 3) RGB. It is called only if there is a window.

_WINDOW_PATCHES = 400
_LEAST_SCORE = 0.25  # Of a detection that is worth a window.
# These lengths are in cells of the whole image's map.
_SMALL_SIDE = 7  # A box is small below this mean side, unless it is longer than the next.
_WINDOW_SIDE = 10  # The least. At _WINDOW_PATCHES it is enlarged twice.
_SEEN_MARGIN = 0.5  # An earlier window serves a box that it holds with this much around it.
_CUT_MARGIN = 0.3  # A box this near to a window's side may be a part of something larger.
_WINDOW_PER_BOX = 1.5  # A window's side is at least so many times its box's longer one.
_OUTDATED_SCORE = 0.6  # The factor for a small box of the whole image that a window shows better.
_WHOLLY = 0.999  # The share of a box's area that counts as all of it.
_OUTWARDS = np.array([-1, -1, 1, 1])


def _is_small(boxes: np.ndarray) -> np.ndarray:
    longer_sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    return (area_xyxy(boxes) < _SMALL_SIDE**2) & (longer_sides <= _WINDOW_SIDE)


def choose_windows(boxes: np.ndarray, grid: np.ndarray, limit: int) -> np.ndarray:
    """Up to `limit` windows, (W, 4), that show the small ones of `boxes`, the earlier ones first.

    Args:
        boxes: (N, 4) xyxy in cells, as the windows are.
        grid: the map's width and height in cells.
    """
    windows = np.zeros((0, 4))
    for box in boxes[_is_small(boxes)]:
        if len(windows) == limit:
            break
        with_margin = (box + _SEEN_MARGIN * _OUTWARDS).clip(0, np.tile(grid, 2))
        if inside_xyxy(with_margin[None], windows).max(initial=0) < _WHOLLY:
            longer_side = (box[2:] - box[:2]).max()
            sides = np.minimum(max(_WINDOW_PER_BOX * longer_side, _WINDOW_SIDE), grid)
            corner = ((box[:2] + box[2:] - sides) / 2).clip(0, grid - sides)
            windows = np.vstack([windows, [*corner, *(corner + sides)]])
    return windows


def shown_whole(boxes: np.ndarray, window: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(N,): which boxes keep clear of those sides of the window that cut the image, in cells."""
    at_border = np.isclose(window, [0, 0, *grid])
    inner = np.where(at_border, window, window - _CUT_MARGIN * _OUTWARDS)
    return inside_xyxy(boxes, inner[None])[:, 0] >= _WHOLLY


def _score_window(
    model: "SpdlDetector", rgb: np.ndarray, window: np.ndarray, size: "Size"
) -> RegionScores:
    """The regions in a window, which is xyxy in fractions, in the whole input's pixels."""
    window, crop = crop_window(rgb, window)
    pixels = replace(model.resize, patches=_WINDOW_PATCHES).pixels(crop)
    height, width = pixels.shape[1:]
    scores, boxes, proposals = model.score_regions(model.embed(pixels[None]), None, (height, width))
    in_input = window * np.tile(size[::-1], 2)
    scale = boxes.new_tensor(np.tile((in_input[2:] - in_input[:2]) / [width, height], 2))
    shift = boxes.new_tensor(np.tile(in_input[:2], 2))
    return RegionScores(scores, boxes * scale + shift, proposals * scale + shift)


def zoom_in(
    model: "SpdlDetector", regions: RegionScores, size: "Size", read_image: ReadImage
) -> RegionScores:
    """One image's regions, joined by those of `model.zooms` windows at most.

    Args:
        model: a detector that makes its own proposals, with one box for all classes.
        regions: what it found in the whole image, as a batch of one.
        size: the height and width of that input.
    """
    cell = min(model.strides.values())
    grid = np.array(size[::-1]) / cell
    found = replace(model.postprocessing, min_score=_LEAST_SCORE)(
        regions.scores[0], regions.boxes[0]
    )
    windows = choose_windows(found.boxes.cpu().numpy() / cell, grid, model.zooms)
    if not len(windows):
        return regions

    def boxes_in_cells(scored: RegionScores) -> np.ndarray:
        return scored.boxes[0, :, 0].cpu().numpy() / cell

    def weighted(scored: RegionScores, weights: np.ndarray) -> RegionScores:
        return scored._replace(scores=scored.scores * scored.scores.new_tensor(weights)[:, None])

    rgb, first_boxes, closer = read_image(), boxes_in_cells(regions), []
    seen_again = np.zeros(len(first_boxes), bool)
    for window in windows:
        scored = _score_window(model, rgb, window / np.tile(grid, 2), size)
        closer.append(weighted(scored, shown_whole(boxes_in_cells(scored), window, grid)))
        seen_again |= shown_whole(first_boxes, window, grid)
    outdated = seen_again & _is_small(first_boxes)
    views = [weighted(regions, np.where(outdated, _OUTDATED_SCORE, 1)), *closer]
    return RegionScores(*(torch.cat(parts, dim=1) for parts in zip(*views, strict=True)))
