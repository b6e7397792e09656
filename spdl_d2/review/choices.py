"""Which of an image's candidate boxes to propose for a click, or as the others like a box."""

from typing import NamedTuple

import numpy as np

from ..structures.boxes import area_xyxy, drop_nested, iou_xyxy, nms_xyxy

_SAME_IOU = 0.7  # Such boxes are one choice.
_STEPS = 4  # From the first proposal, in either direction.
_CENTRE_WIDTH = 0.25  # People click near an object's middle: this share of its side off it, or so.

_SAME_OBJECT_IOU = 0.3
_SIZE_WEIGHT = 0.05  # The likeness that a box loses for being e times as large, or as small.
_SCORE_WEIGHT = 0.05  # And that for scoring e times less than the example.
_LIKE = 0.75  # A box of this likeness is proposed at once, and one of the next on request.
_HARDLY_LIKE = 0.3
_MOST_OTHERS = 100
_TINY = 1e-6


class Choices(NamedTuple):
    """Lists of (N, 4) xyxy `boxes` to step through, and the place of the one to `start` at."""

    boxes: list[np.ndarray]
    start: int


def around_point(boxes: np.ndarray, scores: np.ndarray, point: np.ndarray) -> Choices:
    """Single boxes around the xy `point`, from the part to the whole. It starts at the likeliest.

    Args:
        boxes: (N, 4) xyxy candidates, none of them empty.
        scores: (N,), from 0 to 1.
    """
    offsets = (point - (boxes[:, :2] + boxes[:, 2:]) / 2) / (boxes[:, 2:] - boxes[:, :2])
    weights = scores * np.exp(-((offsets / _CENTRE_WIDTH) ** 2).sum(axis=1) / 2)
    rows = np.flatnonzero((np.abs(offsets) <= 0.5).all(axis=1))
    if not len(rows):
        return Choices([], 0)
    best, *others = rows[nms_xyxy(boxes[rows], weights[rows], _SAME_IOU)]
    areas = area_xyxy(boxes)
    smaller = [x for x in others if areas[x] < areas[best]][:_STEPS]
    larger = [x for x in others if areas[x] >= areas[best]][:_STEPS]
    ordered = sorted([best, *smaller, *larger], key=areas.__getitem__)
    return Choices([boxes[[row]] for row in ordered], ordered.index(best))


def others_like(
    boxes: np.ndarray, scores: np.ndarray, looks: np.ndarray, example: np.ndarray, taken: np.ndarray
) -> Choices:
    """Ever more boxes of other objects, the most like the `example` first, from none on.

    Args:
        boxes, scores: as for `around_point`.
        looks: (N, C) unit vectors.
        example: an xyxy box, whose look is that of the candidate that fits it best.
        taken: (T, 4), the boxes that the image has already.
    """
    fits = iou_xyxy(example[None], boxes)[0]
    if fits.max(initial=0) < _SAME_OBJECT_IOU:
        return Choices([boxes[:0]], 0)
    own = fits.argmax()
    likeness = looks @ looks[own]
    likeness -= _SIZE_WEIGHT * np.abs(np.log(area_xyxy(boxes) / area_xyxy(example[None])))
    likeness += _SCORE_WEIGHT * np.log((scores + _TINY) / (scores[own] + _TINY))
    is_free = iou_xyxy(boxes, np.vstack([example, taken])).max(axis=1) < _SAME_OBJECT_IOU
    rows = np.flatnonzero(is_free & (likeness >= _HARDLY_LIKE))
    rows = rows[nms_xyxy(boxes[rows], likeness[rows], _SAME_OBJECT_IOU)]
    rows = rows[drop_nested(np.vstack([example, boxes[rows]]))[1:]][:_MOST_OTHERS]
    lists = [boxes[rows[:count]] for count in range(len(rows) + 1)]
    return Choices(lists, int((likeness[rows] >= _LIKE).sum()))
