"""SAM's masks of one image, and what can be measured about them before any class is considered."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..structures.boxes import iou_xyxy
from .geometry import mask_boxes
from .prompts import on_grid
from .sam import Masks

_LEAST_QUALITY = 0.3
_LEAST_CELLS = 2
_SAME_BOX_IOU = 0.8
_RING_KERNELS = (np.ones((3, 3)), np.ones((7, 7)))  # The ring lies between these two dilations.
_PART_SHARE, _WHOLE_RATIO = 0.8, 1.4  # A part has this share of itself in a mask so much larger.
# Two masks are twins if they are apart, within this ratio in area, and look alike. The cosine of
# their features goes from "not at all" to "fully" over this range.
_APART_SHARE, _TWIN_AREA_RATIO, _TWIN_COSINES = 0.2, 3.3, (0.6, 0.9)
_TINY = 1e-9


@dataclass(frozen=True)
class Candidates:
    """N masks, each of which may be an object, a part of one, a group, or background.

    Attributes:
        boxes: (N, 4) xyxy, in fractions of the image.
        cells: (N, GRID * GRID), how much of each cell the mask covers.
        rings: the same for a band around the mask.
        overlap: (N, N), the share of the row's mask that lies in the column's.
        is_part: (N, N), whether the row's mask is a part of the column's.
        quality: SAM's own estimate of the mask's IoU with an object.
        votes: how many of the masks have nearly this box, itself included.
        wholeness: the share of the mask in its largest piece. A group falls into pieces.
        twin: from 0 to 1, how much a separate mask looks like this one, as in a crowd.
    """

    boxes: np.ndarray
    cells: np.ndarray
    rings: np.ndarray
    overlap: np.ndarray
    is_part: np.ndarray
    quality: np.ndarray
    votes: np.ndarray
    wholeness: np.ndarray
    twin: np.ndarray


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), _TINY)


def _pool(features: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """(N, C) unit vectors: the mean of (C, H, W) features over each of (N, GRID, GRID) regions."""
    size = features.shape[2], features.shape[1]
    weights = np.stack([cv2.resize(x, size, interpolation=cv2.INTER_AREA).ravel() for x in regions])
    return _unit(weights @ _unit(features.reshape(len(features), -1).T))


def _wholeness(mask: np.ndarray) -> float:
    areas = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return float(areas.max() / areas.sum())


def measure_candidates(masks: Masks, features: np.ndarray) -> Candidates | None:
    """The usable ones of `masks`, if any. `features` is the backbone's (C, H, W) map."""
    logits, quality = masks.logits.reshape(-1, *masks.logits.shape[2:]), masks.quality.ravel()
    usable = (quality > _LEAST_QUALITY) & ((logits > 0).sum(axis=(1, 2)) >= _LEAST_CELLS)
    if not usable.any():
        return None
    logits, quality = logits[usable], quality[usable]
    boxes, regions = mask_boxes(logits), on_grid((logits > 0).astype(np.float32))
    inner, outer = (np.stack([cv2.dilate(x, kernel) for x in regions]) for kernel in _RING_KERNELS)
    looks = _pool(features, regions)

    cells = regions.reshape(len(regions), -1)
    shared, areas = cells @ cells.T, cells.sum(axis=1)
    overlap = shared / shared.diagonal()[:, None]
    area_ratios = areas / areas[:, None]
    could_be_twins = (np.maximum(overlap, overlap.T) < _APART_SHARE) & (
        np.maximum(area_ratios, area_ratios.T) < _TWIN_AREA_RATIO
    )
    likeness = np.interp(looks @ looks.T, _TWIN_COSINES, (0, 1))
    twins = np.where(could_be_twins, likeness * np.minimum(quality, quality[:, None]), 0)
    return Candidates(
        boxes=boxes,
        cells=cells,
        rings=(outer - inner).reshape(cells.shape),
        overlap=overlap,
        is_part=(overlap > _PART_SHARE) & (area_ratios > _WHOLE_RATIO),
        quality=quality,
        votes=np.maximum((iou_xyxy(boxes, boxes) > _SAME_BOX_IOU).sum(axis=1), 1),
        wholeness=np.array([_wholeness(x > 0) for x in logits]),
        twin=twins.max(axis=1),
    )
