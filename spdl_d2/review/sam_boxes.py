"""SAM's candidate boxes for a click."""

import numpy as np
from torch import Tensor

from ..masks.geometry import mask_boxes
from ..masks.sam import Sam
from ..structures.boxes import are_nested, area_xyxy

# The middle of an object may be a hole, or only one of its parts. So SAM is asked beside the click
# too, at these offsets in fractions of the image.
_OFFSETS = 0.03 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
_JOINED_SCORE = 0.1  # Two masks together, such as a tool's halves, count this much of one.


def sam_boxes(sam: Sam, features: list[Tensor], point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 4) xyxy boxes near the xy `point`, in fractions of the image, and their (N,) scores."""
    masks = sam.from_points(features, np.clip(point + _OFFSETS, 0, 1))
    boxes, scores = mask_boxes(masks.logits).reshape(-1, 4), masks.quality.ravel()
    boxes, scores = boxes[area_xyxy(boxes) > 0], scores[area_xyxy(boxes) > 0]
    first, second = np.nonzero(np.triu(~are_nested(boxes)))
    pairs = boxes[[first, second]]
    joined = np.hstack([pairs[..., :2].min(axis=0), pairs[..., 2:].max(axis=0)])
    joined_scores = _JOINED_SCORE * scores[first] * scores[second]
    return np.vstack([boxes, joined]), np.append(scores, joined_scores)
