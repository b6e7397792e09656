"""Boxes on photos that EXIF turns: were they drawn on the stored pixels, or as displayed?"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import SpdlError
from ..structures.records import ImageRecord
from .formats.labels import Labels
from .formats.shapes import Box, bounding_box, has_area
from .images import open_image, orientation
from .names import quoted

ROUNDING = 1.5  # Pixels by which a box may pass the edge without a word: VOC counts from 1 or 0.
# By EXIF orientation: whether to mirror the stored x, mirror the stored y, and then swap them.
_TURNS = {
    1: (False, False, False),
    2: (True, False, False),
    3: (True, True, False),
    4: (False, True, False),
    5: (False, False, True),
    6: (False, True, True),
    7: (True, True, True),
    8: (True, False, True),
}


@dataclass(frozen=True)
class Frame:
    """The size of what the boxes were drawn on, and the orientation that displays it."""

    size: tuple[int, int]
    orientation: int = 1

    def displayed(self, box: Box) -> Box:
        (x1, y1, x2, y2), (width, height) = box, self.size
        mirror_x, mirror_y, swap = _TURNS[self.orientation]
        x1, x2 = (width - x2, width - x1) if mirror_x else (x1, x2)
        y1, y2 = (height - y2, height - y1) if mirror_y else (y1, y2)
        return (y1, x1, y2, x2) if swap else (x1, y1, x2, y2)


def stated_size(labels: Labels, image: str) -> tuple[int, int] | None:
    try:
        width, height = (round(float(str(side))) for side in labels.sizes[image])
    except (KeyError, ValueError, OverflowError):
        return None
    return (width, height) if width > 0 and height > 0 else None  # Some tools write 0.


def _stored_frame(record: ImageRecord) -> Frame:
    with open_image(record.file_name) as image:
        turn = orientation(image)
    size = record.width, record.height
    return Frame(size[::-1] if _TURNS[turn][2] else size, turn)


def _is_on_stored_frame(labels: Labels, record: ImageRecord, stored: Frame) -> bool | None:
    """By the size that the file states, or else by where the boxes fit. None if neither tells."""
    displayed, stated = (record.width, record.height), stated_size(labels, record.name)
    shapes = [x.shape for x in labels.images[record.name] if x.shape and has_area(x.shape)]

    def fit(width: int, height: int) -> bool:
        boxes = [bounding_box(shape, width, height) for shape in shapes]
        return all(
            max(x[::2]) < width + ROUNDING and max(x[1::2]) < height + ROUNDING for x in boxes
        )

    if stored.size == displayed:
        return None
    fits_stored, fits_displayed = fit(*stored.size), fit(*displayed)
    if stated == stored.size and fits_displayed and not fits_stored:
        raise SpdlError(
            f"{labels.source} gives the size of '{record.name}' before its EXIF rotation, but "
            f"boxes that fit only after it. If they are right, state {record.width} x "
            f"{record.height} as its size."
        )
    if stated in (stored.size, displayed):
        return stated == stored.size
    return fits_stored if fits_stored != fits_displayed else None


def find_frames(
    labels: Labels, records: Sequence[ImageRecord]
) -> tuple[dict[str, Frame], list[str]]:
    """The frame of each image's boxes, and notes on those that EXIF turns.

    An image that does not tell, such as one that is upside down, follows those of its file that do.
    """
    frames = {record.name: Frame((record.width, record.height)) for record in records}
    boxed = [x for x in records if any(has_area(label.shape) for label in labels.images[x.name])]
    turned = [(x, frame) for x in boxed if (frame := _stored_frame(x)).orientation != 1]
    found = {x.name: _is_on_stored_frame(labels, x, frame) for x, frame in turned}
    all_stored = set(found.values()) - {None} == {True}
    stored = {x.name: frame for x, frame in turned if all_stored or found[x.name]}
    notes = []
    if stored:
        notes.append(
            f"The boxes of {len(stored)} image(s) were drawn before their EXIF rotation, and are "
            f"turned with them: {quoted(stored, 3)}."
        )
    if unsure := [name for name in found if found[name] is None and name not in stored]:
        notes.append(
            f"{len(unsure)} boxed image(s) have an EXIF rotation: {quoted(unsure, 3)}. Their boxes "
            "are taken to refer to them as displayed; look at them with `spdl check --draw`."
        )
    return frames | stored, notes
