"""Which of an image's candidate boxes to propose for a click, or as the others like a box."""

from typing import NamedTuple

import numpy as np

from ..structures.boxes import area_xyxy, drop_nested, iou_xyxy, nms_xyxy

_SAME_IOU = 0.7  # Such boxes are one choice.
# The likeliest boxes lie within so many steps of the first. Further steps only go on outwards.
NEAR_STEPS, _STEPS = 2, 4
_CENTRE_WIDTH = 0.15  # People click near an object's middle: this share of its side off it, or so.
_SIDE_WIDTH = 0.3  # The spread of the log of the sides of one class's objects in one image.
_OTHER_SIZES = 0.02  # The weight that a box keeps however unlike those its sides are.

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


def _click_weights(boxes: np.ndarray, point: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """(N,): how well each box fits the place of the click, and the size of the examples."""
    sides = boxes[:, 2:] - boxes[:, :2]
    offsets = (point - (boxes[:, :2] + boxes[:, 2:]) / 2) / sides
    weights = np.exp(-((offsets / _CENTRE_WIDTH) ** 2).sum(axis=1) / 2)
    ratios = np.log(sides[:, None] / (examples[:, 2:] - examples[:, :2]))
    fits = np.exp(-((ratios / _SIDE_WIDTH) ** 2).sum(axis=2) / 2).max(axis=1, initial=0)
    return weights * (np.abs(offsets) <= 0.5).all(axis=1) * (fits + _OTHER_SIZES)


def around_point(
    boxes: np.ndarray, scores: np.ndarray, point: np.ndarray, examples: np.ndarray
) -> Choices:
    """Single boxes around the xy `point`, from the part to the whole. It starts at the likeliest.

    Each is the box that agrees with the most weight that the earlier ones have left over.

    Args:
        boxes: (N, 4) xyxy candidates, none of them empty.
        scores: (N,), from 0 to 1.
        examples: (E, 4), the person's own boxes of the class in this image.
    """
    weights = scores * _click_weights(boxes, point, examples)
    boxes, weights = boxes[weights > 0], weights[weights > 0]
    if not len(boxes):
        return Choices([], 0)
    same, areas = iou_xyxy(boxes, boxes) >= _SAME_IOU, area_xyxy(boxes)
    best = int((same @ weights + weights).argmax())
    weights, chosen = weights * ~same[best], [best]
    for sizes in (areas, -areas):  # The larger ones, and then the smaller.
        least = sizes[best]
        for step in range(_STEPS):
            if step >= NEAR_STEPS:
                least = sizes[chosen].max()
            if not (is_open := (sizes > least) & (weights > 0)).any():
                break
            chosen.append(row := int(((same @ weights + weights) * is_open).argmax()))
            weights = weights * ~same[row]
    chosen.sort(key=lambda row: areas[row])
    return Choices([boxes[[row]] for row in chosen], chosen.index(best))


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
