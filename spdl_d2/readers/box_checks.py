"""Turning labels into boxes in an image's pixels, by the same rules for every format."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from ..errors import SpdlError
from ..structures.records import ImageRecord
from .classes import cached_key
from .formats.labels import Label, Labels
from .formats.shapes import Box, bounding_box, has_area, is_unread
from .frames import ROUNDING, Frame, find_frames, stated_size
from .names import quoted

Objects = list[tuple[Label, Box]]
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
        if label.shape is None or is_unread(label.shape):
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
        if not area_inside or (is_mostly_outside and overshoot > ROUNDING):
            raise SpdlError(
                f"{self._source}: the box ({x1:g}, {y1:g}, {x2:g}, {y2:g}) of '{record.name}' lies "
                f"mostly outside the image, which is {record.width} x {record.height}. Was it "
                "drawn on another size of the image?"
            )
        if overshoot > ROUNDING:
            self.record("a box that passes the image's edge is cut at it", record.name)
        return inside


def leave_out_predictions(labels: Labels, remedy: str) -> None:
    """Keep only the images that a person has boxed. `remedy` ends the note or the message."""
    if not (predicted := sorted(labels.predicted & labels.images.keys())):
        return
    whose = labels.kind if labels.kind == "MegaDetector" else "a model"
    cause = (
        f"{labels.source} has {whose}'s boxes for {len(predicted)} image(s), which nobody has "
        f"corrected: {quoted(predicted, 3)}."
    )
    if len(predicted) == len(labels.images):
        raise SpdlError(f"{cause} {remedy}")
    labels.drop(predicted)
    labels.notes.append(f"{cause} They are not used. {remedy}")


def _gap(labels: Labels, image: str, found: Sequence[Label], objects: Objects) -> str | None:
    """Why the boxes may not be all of the image's objects, if there is a reason."""
    if unread := [label.shape for label in found if label.shape and is_unread(label.shape)]:
        return f"{unread[0].values[0]} gives no box"
    if any(not cached_key(label.name) for label, _ in objects):
        return "a box has no class"
    if image in labels.unknown:
        return "a class is uncertain"
    if {cached_key(x.name) for x in found} - {cached_key(x.name) for x, _ in objects} - {""}:
        return "a class has no box"
    return None


def _other_size(labels: Labels, image: str, frame: Frame) -> tuple[int, int] | None:
    """The size that the file states for an image, if it is wrong and its boxes are in pixels."""
    in_pixels = any(
        x.shape and not x.shape.full_size and has_area(x.shape) for x in labels.images[image]
    )
    stated = stated_size(labels, image) if in_pixels else None
    return stated if stated != frame.size else None


def whole_boxes(
    labels: Labels,
    records: Sequence[ImageRecord],
    checks: BoxChecks,
    scored: Collection[str] | None = None,
) -> dict[str, Objects]:
    """The boxes, as displayed, of each image that is fully boxed.

    An image is not if it has any object, of any format, whose box cannot be told.

    Args:
        labels: matched to the images, and interpreted.
        records: images that `labels` lists.
        checks: is told each reason for leaving an image out, and what was mended.
        scored: the keys of a model's classes, if the boxes are to score it. Labels of other
            classes are then passed over, and a wrong size is only noted.
    """
    outcome = "counts as tagged only" if scored is None else "is left out"
    frames, notes = find_frames(labels, records)
    labels.notes += notes
    whole = {}
    for record in records:
        name, frame = record.name, frames[record.name]
        if stated := _other_size(labels, name, frame):
            if scored is None:
                raise SpdlError(
                    f"{labels.source} says that '{name}' is {stated[0]} x {stated[1]}, but it is "
                    f"{record.width} x {record.height} as displayed, so its boxes would not fit. "
                    "Use the images that were boxed or, if the boxes do fit, correct the size in "
                    "that file."
                )
            checks.record("the stated size is not the image's, so boxes may not fit", name)
        found = labels.images[name]
        if scored is not None:
            found = [x for x in found if not cached_key(x.name) or cached_key(x.name) in scored]
        boxes = [(label, checks.box(label, name, *frame.size)) for label in found]
        objects = [(label, frame.displayed(box)) for label, box in boxes if box]
        if gap := _gap(labels, name, found, objects):
            checks.record(f"{gap}, so the image {outcome}", name)
        else:
            whole[name] = objects
    sides = [max(x2 - x1, y2 - y1) for x in whole.values() for _, (x1, y1, x2, y2) in x]
    if sides and max(sides) <= 1:
        raise SpdlError(
            f"No box in {labels.source} is larger than a pixel. They look like fractions of the "
            "image, and this format gives pixels."
        )
    return whole
