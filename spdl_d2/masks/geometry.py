"""From SAM's coarse maps of logits to boxes, and to masks at an image's full size."""

from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask

Rle = dict[str, Any]  # COCO's run-length encoding: "size" and "counts".
_SPECK_SHARE = 0.1  # Of the largest piece's area. A smaller piece does not stretch the box.


def mask_box(logits: np.ndarray) -> np.ndarray:
    """The xyxy box, in fractions, around an (H, W) map's mask. All zeros if the mask is empty."""
    # Twice as fine, because the edge's place between two cells matters to a small object.
    inside = cv2.resize(logits, None, fx=2, fy=2) > 0
    _, _, stats, _ = cv2.connectedComponentsWithStats(inside.view(np.uint8))
    pieces = stats[1:]  # x, y, width, height, area
    if not len(pieces):
        return np.zeros(4)
    pieces = pieces[pieces[:, 4] >= _SPECK_SHARE * pieces[:, 4].max()]
    corners = [*pieces[:, :2].min(axis=0), *(pieces[:, :2] + pieces[:, 2:4]).max(axis=0)]
    return np.array(corners) / np.tile(inside.shape[::-1], 2)


def mask_boxes(logits: np.ndarray) -> np.ndarray:
    """`mask_box` for (..., H, W) maps, as (..., 4)."""
    boxes = [mask_box(one) for one in logits.reshape(-1, *logits.shape[-2:])]
    return np.array(boxes).reshape(*logits.shape[:-2], 4)


def encode_mask(
    logits: np.ndarray, window: np.ndarray, box: np.ndarray, width: int, height: int
) -> Rle:
    """The part of a mask that lies in `box`, or all of the box if no part does.

    Args:
        logits: (H, W), positive inside the mask.
        window: the xyxy pixels of the image that `logits` covers.
        box: xyxy pixels.
        width: of the image, and of the result.
        height: likewise.
    """
    size = np.array([width, height])
    start = np.clip(np.round(box[:2]), 0, size - 1).astype(int)
    end = np.clip(np.round(box[2:]), start + 1, size).astype(int)
    # Only the box's pixels are interpolated, which matters in a large photo.
    cells_per_pixel = logits.shape[::-1] / (window[2:] - window[:2])
    first_cell = (start + 0.5 - window[:2]) * cells_per_pixel - 0.5
    inside = cv2.warpAffine(
        logits,
        np.column_stack([np.diag(cells_per_pixel), first_cell]),
        tuple((end - start).tolist()),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    mask = np.zeros((height, width), np.uint8, order="F")
    mask[start[1] : end[1], start[0] : end[0]] = inside > 0 if inside.max() > 0 else 1
    return {"size": [height, width], "counts": coco_mask.encode(mask)["counts"].decode("ascii")}
