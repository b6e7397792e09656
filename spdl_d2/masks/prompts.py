"""Prompting SAM: with boxes, and with points on the peaks of a tagged image's class maps."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

from ..structures.boxes import ScoredBoxes, iou_xyxy, nms_xyxy
from .geometry import mask_boxes
from .sam import Masks, Sam

GRID = 64  # Class maps and masks are compared on a square of this many cells a side.
_BOXES_AT_ONCE = 64
_LEAST_FIT, _LEAST_QUALITY = 0.6, 0.7
_MOST_BOXES = 8
_SAME_PROMPT_IOU = 0.7
_POINTS_A_TURN = 4
_LEAST_EVIDENCE = 0.25  # Of a class map's peak.
# Gaussians' widths, in cells: points of one turn keep well apart, as none has seen the others'
# masks yet, while later ones only avoid the very spot.
_TURN_SPACING, _POINT_SPACING, _PEAK_SMOOTHING = 6.0, 2.0, 0.8
# What a mask covers is not ruled out, as the mask may be a whole group.
_COVERED_EVIDENCE = 0.5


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


def on_grid(maps: np.ndarray) -> np.ndarray:
    """(N, H, W) maps over an image as (N, GRID, GRID)."""
    shrinking = min(maps.shape[1:]) >= GRID
    interpolation = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return np.stack([cv2.resize(x, (GRID, GRID), interpolation=interpolation) for x in maps])


def box_prompts(seeds: ScoredBoxes) -> np.ndarray:
    """The likeliest distinct seed boxes, with the main ones before their candidates."""
    seeds = seeds.sure()
    priority = np.where(seeds.candidate, seeds.scores, seeds.scores + 1)
    return seeds.boxes[nms_xyxy(seeds.boxes, priority, _SAME_PROMPT_IOU)[:_MOST_BOXES]]


def _hole(row: int, column: int, width: float) -> np.ndarray:
    """(GRID, GRID): 0 at that cell, and rising to 1 away from it."""
    rows, columns = np.ogrid[:GRID, :GRID]
    return 1 - np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * width**2))


def _spread_peaks(evidence: np.ndarray, count: int) -> list[tuple[int, int]]:
    """The rows and columns of up to `count` peaks that are well apart."""
    peaks: list[tuple[int, int]] = []
    while len(peaks) < count and evidence.max() > _LEAST_EVIDENCE:
        row, column = divmod(
            int(cv2.GaussianBlur(evidence, (0, 0), _PEAK_SMOOTHING).argmax()), GRID
        )
        peaks.append((row, column))
        evidence = evidence * _hole(row, column, _TURN_SPACING)
    return peaks


def propose_masks(
    sam: Sam, features: list[Tensor], seeds: ScoredBoxes, class_maps: np.ndarray, most_points: int
) -> Masks:
    """SAM's answers to the seed boxes, and to points on whatever the class maps still show.

    Points are placed in turns, away from the masks so far. So a lone object takes a few of them,
    and a crowd takes all.

    Args:
        sam: the model.
        features: from `sam.embed`.
        seeds: at least one box that is not to be ignored, in fractions of the image.
        class_maps: (tags, GRID, GRID), each with a peak of 1.
        most_points: the limit on point prompts.
    """
    answers = [sam.from_boxes(features, box_prompts(seeds))]
    evidence, points_left = class_maps.max(axis=0), most_points
    while peaks := _spread_peaks(evidence, min(_POINTS_A_TURN, points_left)):
        points_left -= len(peaks)
        masks = sam.from_points(features, (np.array(peaks)[:, ::-1] + 0.5) / GRID)
        answers.append(masks)
        best = 1 + masks.quality[:, 1:].argmax(axis=1)  # A point is an ambiguous prompt.
        for peak, logits in zip(peaks, on_grid(masks.logits[range(len(best)), best]), strict=True):
            covered = cv2.dilate((logits > 0).view(np.uint8), np.ones((3, 3))) > 0
            evidence = evidence * _hole(*peak, _POINT_SPACING)
            evidence[covered] *= _COVERED_EVIDENCE
    return Masks(*(np.concatenate(part) for part in zip(*answers, strict=True)))
