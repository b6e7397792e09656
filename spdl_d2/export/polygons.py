"""A mask as one polygon, which is all that YOLO allows an object."""

from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_masks
from scipy.spatial import KDTree

_TOLERANCE = 0.75  # In pixels: just enough to straighten the steps of a diagonal edge.


def _splice(outline: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Go from `outline` to `part` where they are nearest, around it, and back the same way."""
    distances, nearest = KDTree(outline).query(part)
    entry = int(distances.argmin())
    leave = int(nearest[entry])
    loop = [part[entry:], part[: entry + 1]]
    return np.concatenate([outline[: leave + 1], *loop, outline[leave:]])


def mask_outline(rle: dict[str, Any]) -> np.ndarray | None:
    """(N, 2) xy points around a run-length encoded mask, or None if it is empty.

    Separate parts and holes are joined to the outline by lines of no width.
    """
    mask = np.pad(coco_masks.decode(rle), 1)
    # Contours run through the centres of cells. With a cell for each corner of a pixel, they run
    # along the pixels' edges instead, and the polygon is as large as the mask.
    corners = mask[:-1, :-1] | mask[:-1, 1:] | mask[1:, :-1] | mask[1:, 1:]
    contours, _ = cv2.findContours(
        np.ascontiguousarray(corners), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
    )
    outline = None
    for contour in sorted(contours, key=cv2.contourArea, reverse=True):
        simpler = cv2.approxPolyDP(contour, _TOLERANCE, closed=True)
        part = (simpler if len(simpler) >= 3 else contour)[:, 0]
        outline = part if outline is None else _splice(outline, part)
    return outline
