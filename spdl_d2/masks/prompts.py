"""Prompting SAM with boxes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..structures.boxes import iou_xyxy
from .geometry import mask_boxes
from .sam import Sam

_BOXES_AT_ONCE = 64
_LEAST_FIT, _LEAST_QUALITY = 0.6, 0.7


class Answer(NamedTuple):
    """SAM's mask for a box prompt."""

    logits: np.ndarray  # (S, S)
    box: np.ndarray  # Around the mask.
    quality: float  # SAM's own estimate.
    fit: float  # The IoU of `box` with the prompt.

    @property
    def fits(self) -> bool:
        """Whether it is safe to move the prompt's box onto the mask."""
        return self.fit > _LEAST_FIT and self.quality > _LEAST_QUALITY


def best_answers(sam: Sam, features: list[Tensor], boxes: np.ndarray) -> Iterator[Answer]:
    """For each of (N, 4) boxes in fractions, the mask that SAM trusts and that fills the box."""
    for start in range(0, len(boxes), _BOXES_AT_ONCE):
        prompts = boxes[start : start + _BOXES_AT_ONCE]
        for prompt, logits, quality in zip(
            prompts, *sam.from_boxes(features, prompts), strict=True
        ):
            around = mask_boxes(logits)
            fit = iou_xyxy(prompt[None], around)[0]
            best = (fit * quality).argmax()
            yield Answer(logits[best], around[best], quality[best], fit[best])
