"""A mask for each of an image's boxes."""

import os
from collections.abc import Iterator

import numpy as np
import torch

from ..modeling.inputs import crop_window
from ..runs.folder import ModelFolder
from ..runs.run import open_model
from ..structures.boxes import ScoredBoxes, inside_xyxy
from .geometry import Rle, encode_mask
from .prompts import best_answers
from .sam import Sam

# A box whose sides are both under this share of the image's spans about five of SAM's cells.
_SMALL_SIDE = 1 / 24
_ZOOM_SIDE = 1 / 4
_MAX_ZOOMS = 4  # Each costs another pass of the image encoder.
_WHOLE_IMAGE = np.array([0.0, 0.0, 1.0, 1.0])


def plan_windows(boxes: np.ndarray, max_zooms: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The windows in which to segment, each with the rows of `boxes` that it serves.

    Small boxes get zoomed windows, the earlier rows first. Everything is xyxy in fractions.
    """
    waiting = np.ones(len(boxes), bool)
    small = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) < _SMALL_SIDE
    for _ in range(max_zooms):
        if not (waiting & small).any():
            break
        first = np.argmax(waiting & small)
        centre = (boxes[first, :2] + boxes[first, 2:]) / 2
        start = np.clip(centre - _ZOOM_SIDE / 2, 0, 1 - _ZOOM_SIDE)
        window = np.concatenate([start, start + _ZOOM_SIDE])
        served = waiting & small & (inside_xyxy(boxes, window[None])[:, 0] > 0.999)
        served[first] = True
        waiting &= ~served
        yield window, np.flatnonzero(served)
    if waiting.any():
        yield _WHOLE_IMAGE, np.flatnonzero(waiting)


class Segmenter:
    """Gives boxes their masks, with SAM 2. No box is moved, dropped or added.

    Args:
        sam: the model.
        max_zooms: how many zoomed views of an image its small boxes may get.
    """

    def __init__(self, sam: Sam, max_zooms: int = _MAX_ZOOMS) -> None:
        self._sam, self._max_zooms = sam, max_zooms

    @classmethod
    def for_run(
        cls,
        run_folder: ModelFolder | str | os.PathLike[str],
        device: torch.device | str | None = None,
    ) -> "Segmenter":
        """With the SAM weights that the run names, or else the default ones."""
        cfg = open_model(run_folder).config()
        return cls(Sam.from_config(cfg, device or cfg.MODEL.DEVICE))

    def add_masks(
        self, rgb: np.ndarray, found: ScoredBoxes, width: int, height: int
    ) -> ScoredBoxes:
        """`found` with its field `masks` filled. Each mask lies within its box, and is not empty.

        Args:
            rgb: the (H, W, 3) uint8 image. It may be a reduced copy.
            found: boxes in the pixels of the full image.
            width: of the full image, and of the masks.
            height: likewise.
        """
        full_size = np.array([width, height] * 2)
        masks: list[Rle | None] = [None] * len(found)
        boxes = np.clip(found.boxes / full_size, 0, 1)
        for planned, rows in plan_windows(boxes, self._max_zooms):
            window, crop = crop_window(rgb, planned)
            features = self._sam.embed(crop)
            origin, sides = np.tile(window[:2], 2), np.tile(window[2:] - window[:2], 2)
            answers = best_answers(self._sam, features, (boxes[rows] - origin) / sides)
            for row, answer in zip(rows, answers, strict=True):
                box = found.boxes[row]
                masks[row] = encode_mask(answer.logits, window * full_size, box, width, height)
        return found.with_fields(masks=masks)
