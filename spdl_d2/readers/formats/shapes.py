"""The ways in which tools write an object's outline, and the box around each."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Box = tuple[float, float, float, float]  # x1, y1, x2, y2 in pixels; the corners may be swapped.
Numbers = Sequence[float]


class Shape(NamedTuple):
    """An outline as its file gives it.

    Attributes:
        form: a key of `_FORMS`, which says what the values mean; or "mask", with COCO's run-length
            encoding; "parts", with the shapes of one object; or "unread".
        values: numbers, or their text.
        full_size: 1 for fractions of the image's sides, 100 for per cent, None for pixels.
        rotation: clockwise, in degrees, about the centre unless the form is "hinged".
    """

    form: str
    values: Sequence[Any]
    full_size: int | None = None
    rotation: Any = 0


def unread(what: str) -> Shape:
    """Stands for an object that gives no box, so that its image never counts as fully boxed.

    Args:
        what: for the note, such as "a polyline".
    """
    return Shape("unread", (what,))


def is_unread(shape: Shape | None) -> bool:
    return shape is not None and shape.form == "unread"


POINTS_AND_LINES = ("a point", "a line")
POINT, LINE = map(unread, POINTS_AND_LINES)
NO_COORDINATES = unread("an object without coordinates")
ONLY_ZEROS = unread("a box of zeros")


def _corners(values: Numbers) -> Box:
    x1, y1, x2, y2 = values
    return x1, y1, x2, y2


def _voc_corners(values: Numbers) -> Box:
    """VOC counts pixels from 1 and includes the last. Tools write an empty box as a point."""
    x1, y1, x2, y2 = values
    if (x1, y1) == (x2, y2):
        return x1, y1, x2, y2
    x1, x2 = (x1 - 1, x2) if x1 <= x2 else (x1, x2 - 1)
    y1, y2 = (y1 - 1, y2) if y1 <= y2 else (y1, y2 - 1)
    return x1, y1, x2, y2


def _corner_and_size(values: Numbers) -> Box:
    x, y, width, height = values
    return x, y, x + width, y + height


def _centre_and_size(values: Numbers) -> Box:
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _centre_and_radii(values: Numbers) -> Box:
    x, y, across, down = values
    return x - across, y - down, x + across, y + down


def _centre_and_rim(values: Numbers) -> Box:
    x, y, rim_x, rim_y = values
    radius = math.hypot(rim_x - x, rim_y - y)
    return x - radius, y - radius, x + radius, y + radius


def _points(values: Numbers) -> Box:
    xs, ys = values[0::2], values[1::2]
    if len(xs) != len(ys):
        raise ValueError("a point lacks its y")
    return min(xs), min(ys), max(xs), max(ys)


_FORMS: dict[str, Callable[[Numbers], Box]] = {
    "xyxy": _corners,
    "voc": _voc_corners,
    "xywh": _corner_and_size,
    "hinged": _corner_and_size,
    "cxcywh": _centre_and_size,
    "ellipse": _centre_and_radii,
    "circle": _centre_and_rim,
    "points": _points,
}


def _number(value: Any) -> float:
    number = float(str(value).replace(",", "."))
    if not math.isfinite(number):
        raise ValueError("a coordinate is not finite")
    return number


def _rotated(box: Box, form: str, degrees: float) -> Box:
    """The upright box around a rotated shape."""
    x1, y1, x2, y2 = box
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y, across, down = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
    if form == "ellipse":
        radii = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
        return _centre_and_radii((x, y, *radii))
    if form == "hinged":  # Label Studio turns a box about its first corner.
        x, y = x1 + across * cos - down * sin, y1 + across * sin + down * cos
    radii = abs(across * cos) + abs(down * sin), abs(across * sin) + abs(down * cos)
    return _centre_and_radii((x, y, *radii))


def _mask_box(mask: Any) -> Box:
    from pycocotools import mask as coco_masks  # Few files need it.

    try:
        if isinstance(mask["counts"], list):
            mask = coco_masks.frPyObjects(mask, *mask["size"])
        return _corner_and_size(coco_masks.toBbox(mask).tolist())
    except Exception as error:  # pycocotools raises plain Exceptions too.
        raise ValueError("its mask is damaged") from error


def bounding_box(shape: Shape, width: float, height: float) -> Box:
    """The box around `shape` in an image of that size. Raises ValueError if it is malformed."""
    if shape.form == "unread":
        raise ValueError(f"it is {shape.values[0]}")
    if shape.form == "mask":
        return _mask_box(shape.values[0])
    if shape.form == "parts":
        return _points([x for part in shape.values for x in bounding_box(part, width, height)])
    box = _FORMS[shape.form]([_number(value) for value in shape.values])
    if shape.full_size:
        across, down = width / shape.full_size, height / shape.full_size
        box = box[0] * across, box[1] * down, box[2] * across, box[3] * down
    degrees = _number(shape.rotation or 0)
    return _rotated(box, shape.form, degrees) if degrees else box


def is_blank(value: Any) -> bool:
    """Also for what R, pandas and databases write in place of a number."""
    return str(value).strip().lower() in ("", "none", "na", "n/a", "<na>", "nan", "null")


def shape_if_given(form: str, values: Any, full_size: int | None = None) -> Shape | None:
    """None where the coordinates are absent or all blank: the label is then a mere tag."""
    if not isinstance(values, list | tuple) or all(map(is_blank, values)):
        return None
    return Shape(form, values, full_size)


def in_degrees(radians: Any) -> float | str:
    """Text that is no number stays as it is, to be refused with the box."""
    try:
        return math.degrees(_number(radians or 0))
    except ValueError:
        return str(radians)


def is_turned(angle: Any) -> bool:
    return not is_blank(str(angle or 0).strip(" +-0.,"))


def is_placeholder(shape: Shape | None) -> bool:
    """Whether its numbers are all 0 or all -1, which is how tools list an empty image."""
    if shape is None or shape.form not in _FORMS:
        return shape == ONLY_ZEROS
    try:
        return _number(shape.values[0]) <= 0 and set(map(_number, shape.values)) in ({0}, {-1})
    except (ValueError, IndexError):
        return False


def has_area(shape: Shape | None) -> bool:
    """False also for the placeholders that tools write where there is no box."""
    try:
        x1, y1, x2, y2 = bounding_box(shape, 1, 1) if shape else (0, 0, 0, 0)
    except ValueError:
        return False
    return x1 != x2 and y1 != y2
