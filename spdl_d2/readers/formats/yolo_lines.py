"""What follows the class in a YOLO line: a box, a polygon, or a box and its key points."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from ...errors import SpdlError
from .shapes import NO_COORDINATES, Shape, unread

_SLACK = 0.02  # Of the image's side: how far a box or a key point may stick out.
_MOST = 0.9  # Of the boxes and of the points. A few stick out further.


def _numbers(values: Sequence[str]) -> list[float]:
    try:
        return [float(value) for value in values]
    except ValueError:
        return [math.nan] * len(values)  # It is named once its box is asked for.


def _fit_key_points(lines: Sequence[Sequence[float]], step: int, share: float) -> bool:
    """Whether the lines are boxes in the image, that hold this `share` of their points.

    A point has `step` numbers, and a score may follow the last.
    """
    are_boxes, are_inside = [], []
    for numbers, axis in product(lines, (0, 1)):
        centre, half = numbers[axis], numbers[2 + axis] / 2
        are_boxes.append(half - _SLACK <= centre <= 1 + _SLACK - half)
        points = numbers[4 + axis : len(numbers) - (len(numbers) - 4) % step : step]
        are_inside += [abs(x - centre) <= half + _SLACK for x in points if x > 0]  # 0 is hidden.
    return sum(are_boxes) >= _MOST * len(are_boxes) and sum(are_inside) >= share * len(are_inside)


def _is_turned_box(numbers: Sequence[float]) -> bool:
    """In a rectangle, both diagonals have the same middle."""
    return len(numbers) == 8 and all(
        abs(numbers[x] + numbers[4 + x] - numbers[2 + x] - numbers[6 + x]) < _SLACK for x in (0, 1)
    )


def _have_key_points(lines: Sequence[Sequence[str]], settings: Mapping[str, Any]) -> bool | None:
    """For a set's lines of more than five values. None if they could as well be polygons."""
    if "kpt_shape" in settings or settings.get("task") in ("pose", "segment", "obb"):
        return "kpt_shape" in settings or settings["task"] == "pose"
    lengths = set(map(len, lines))
    in_threes = all((length - 4) % 3 == 0 for length in lengths)
    if in_threes and all({*_numbers(line[6::3])} <= {0, 1, 2} for line in lines):
        return True  # Each point has its visibility.
    numbers = list(map(_numbers, lines))
    if all(map(_is_turned_box, numbers)):
        return False
    # Polygons seldom all have one length, so then it takes less to doubt them.
    share = 0.5 if len(lengths) == 1 and len(lines) > 2 else _MOST
    steps = (2, 3) if in_threes else (2,)
    return None if any(_fit_key_points(numbers, step, share) for step in steps) else False


def shapes_of(
    lines: Sequence[Sequence[str]], settings: Mapping[str, Any], source: Path, for_boxes: bool
) -> list[Shape]:
    """The shape in each line of a set, all of whose lines are of one kind.

    Args:
        lines: the values after the class.
        settings: the content of the set's data.yaml, if it has one.
        source: the set, for the message.
        for_boxes: whether lines that can be read in two ways must be refused.
    """
    have_key_points = _have_key_points([line for line in lines if len(line) > 5], settings)
    if have_key_points is None and for_boxes:
        raise SpdlError(
            f"The lines of {source} could be polygons, or boxes with key points. Say which in a "
            "data.yaml beside them, with the class names: 'task: segment' or 'task: pose'."
        )

    def shape(values: Sequence[str]) -> Shape:
        if len(values) == 5 and not 0 <= _numbers(values)[4] <= 1:
            return unread("a box with a fifth number that is no score")
        if len(values) <= 5 or have_key_points:
            return Shape("cxcywh", values[:4], full_size=1) if values else NO_COORDINATES
        return Shape("points", values[: len(values) // 2 * 2], full_size=1)  # A score may follow.

    return list(map(shape, lines))
