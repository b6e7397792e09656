"""Turning labels into boxes in an image's pixels, and saying what had to be mended."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..errors import SpdlError
from ..structures.records import ImageRecord
from .formats.labels import Label
from .formats.shapes import Box, bounding_box
from .names import quoted

_ROUNDING = 1.5  # Pixels by which a box may pass the edge without a word: VOC counts from 1 or 0.
_MIN_SHARE_INSIDE = 0.5  # With less, the box was drawn on another image, or in other units.


class BoxChecks:
    """Checks the boxes of one file or data set, and remembers the images with each fault."""

    def __init__(self, source: Path | str) -> None:
        self._source = source
        self._faults: dict[str, dict[str, None]] = defaultdict(dict)

    def record(self, fault: str, image: str) -> None:
        self._faults[fault][image] = None

    def notes(self) -> list[str]:
        return [
            f"{self._source}: {fault}, in {len(images)} image(s): {quoted(images, 5)}."
            for fault, images in self._faults.items()
        ]

    def box(self, label: Label, image: str, width: int, height: int) -> Box | None:
        """The label's box with its corners in order; None if it has none, or an empty one."""
        if label.shape is None:
            return None
        try:
            x1, y1, x2, y2 = bounding_box(label.shape, width, height)
        except ValueError as error:
            raise SpdlError(
                f"{self._source}: a box of '{image}' is not four numbers ({error})."
            ) from error
        if x1 == x2 or y1 == y2:
            self.record("a box with no area is left out", image)
            return None
        if x1 > x2 or y1 > y2:
            self.record("swapped corners are put in order", image)
        return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)

    def clipped(self, box: Box, record: ImageRecord) -> Box:
        """The part of the box in the image. Raises SpdlError if that is the lesser part."""
        x1, y1, x2, y2 = box
        inside = max(x1, 0), max(y1, 0), min(x2, record.width), min(y2, record.height)
        area_inside = max(inside[2] - inside[0], 0) * max(inside[3] - inside[1], 0)
        overshoot = max(abs(a - b) for a, b in zip(box, inside, strict=True))
        is_mostly_outside = area_inside < _MIN_SHARE_INSIDE * (x2 - x1) * (y2 - y1)
        if not area_inside or (is_mostly_outside and overshoot > _ROUNDING):
            raise SpdlError(
                f"{self._source}: the box ({x1:g}, {y1:g}, {x2:g}, {y2:g}) of '{record.name}' lies "
                f"mostly outside the image, which is {record.width} x {record.height}. Was it "
                "drawn on another size of the image?"
            )
        if overshoot > _ROUNDING:
            self.record("a box that passes the image's edge is cut at it", record.name)
        return inside


def other_size(
    stated: tuple[object, object] | None, labels: Sequence[Label], record: ImageRecord
) -> str | None:
    """The size that a file states for an image, if it is wrong and its boxes are in pixels."""
    if not stated or not any(x.shape and not x.shape.full_size for x in labels):
        return None
    try:
        width, height = (round(float(str(side))) for side in stated)
    except (ValueError, OverflowError):
        return None
    is_known = width > 0 and height > 0  # Some tools write 0 for a size that they never read.
    differs = (width, height) != (record.width, record.height)
    return f"{width} x {height}" if is_known and differs else None
