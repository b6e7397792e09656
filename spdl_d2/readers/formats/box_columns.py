"""Tables with a row per box: which columns give the box, and what each row's box is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from . import headings
from .columns import fitting
from .labels import BOX_FLAGS, Label, flagged
from .presence import amount
from .rows import Table, looks_like_image
from .shapes import NO_COORDINATES, is_blank, is_turned, shape_if_given, unread

# The headings of a box's columns, and the form of shape that they give. Plain "x" and "y" are not
# among them, since they are a corner as often as a centre.
_FORMS: dict[tuple[str, ...], str] = {
    ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"): "points",
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("xtl", "ytl", "xbr", "ybr"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"): "xywh",
    ("left", "top", "width", "height"): "xywh",
    ("xmin", "ymin", "width", "height"): "xywh",
    ("xcenter", "ycenter", "width", "height"): "cxcywh",
    ("centerx", "centery", "width", "height"): "cxcywh",
    ("cx", "cy", "w", "h"): "cxcywh",
}
_SIZES = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height"))
_ANGLE_HEADING = r"(b?box)?(angle|rotation|rot|theta)(deg|degrees|rad|radians)?"
_LONGEST_BLANK = 60  # Characters of a box of zeros in one cell.
_MASK_HEADING = (
    r"(rle|encoded|seg)?(mask|segmentation|pixels|rle|polygon|bbox|box|boxe)(rle|path|file)?s?"
)
_OUTLINE = re.compile(r"\d[ ,]+\d|counts")
_LARGEST_FRACTION = 1.5  # A box in fractions of the image may pass its edge.


@dataclass
class BoxColumns:
    """`flags` holds the columns such as "IsGroupOf" by their headings."""

    form: str
    values: list[int]
    full_size: int | None
    size: list[int]
    angles: list[int]
    flags: dict[str, int]
    has_any: bool  # Whether any row has a box.

    def used(self) -> list[int]:
        return [*self.values, *self.size, *self.angles, *self.flags.values()]

    def is_given(self, cells: Mapping[int, str]) -> bool:
        """Whether a row has a box, and not the blanks or zeros of an empty image."""
        return not all(is_blank(cells[column].strip("0.")) for column in self.values)

    def is_placeholder(self, cells: Mapping[int, str]) -> bool:
        """Whether a row has zeros or -1, as tables list an empty image. Blanks make it a tag."""
        numbers = {amount(cells[x]) for x in self.values if not is_blank(cells[x])}
        return self.has_any and numbers in ({0}, {-1})

    def boxed(self, label: Label, cells: Mapping[int, str]) -> Label:
        """The label with the box in a row's `cells`."""
        shape = shape_if_given(self.form, [cells[x] for x in self.values], self.full_size)
        if any(is_turned(cells[column]) for column in self.angles):
            shape = unread("a box with an angle")  # Each tool means another pivot and unit.
        flags = {heading: cells[column] for heading, column in self.flags.items()}
        return flagged(label._replace(shape=shape or NO_COORDINATES), flags)


def find_box_columns(table: Table, free: Sequence[int]) -> BoxColumns | None:
    by_heading = {headings.plain(table.header[column]): column for column in free}
    if not (names := next((x for x in _FORMS if by_heading.keys() >= set(x)), None)):
        return None
    values = [by_heading.pop(name) for name in names]
    largest = max((amount(cell) or 0 for x in values for cell in set(table.sample[x])), default=0)
    size = next((x for x in _SIZES if by_heading.keys() >= set(x)), ())
    return BoxColumns(
        _FORMS[names],
        values,
        full_size=1 if 0 < largest < _LARGEST_FRACTION else None,
        size=[by_heading[name] for name in size],
        angles=fitting(table, free, _ANGLE_HEADING),
        flags={name: by_heading[name] for name in BOX_FLAGS if name in by_heading},
        has_any=largest > 0,
    )


def is_blank_mask(cell: str) -> bool:
    numbers = {amount(x) for x in re.findall(r"[^\s,;()\[\]]+", cell[:_LONGEST_BLANK])}
    is_zeros = len(cell) <= _LONGEST_BLANK and numbers in ({0}, {-1})
    return is_blank(cell.strip("[]{} ")) or is_zeros


def find_mask_column(table: Table, free: Sequence[int], image: int, tag: int) -> list[int]:
    """The column of masks, if a blank in it says that the row's class is not there.

    It does among run lengths and outlines. A mask's file may just be missing, unless every image
    has a row for every class.
    """
    images, tags = set(table.sample[image]), set(table.sample[tag])
    is_grid = len(table.sample[tag]) > (len(images) - 1) * len(tags)  # The sample may end midway.
    for column in fitting(table, free, _MASK_HEADING):
        filled = [cell for cell in table.sample[column] if not is_blank_mask(cell)]
        are_files = any(map(looks_like_image, filled))
        if is_grid if are_files else any(_OUTLINE.search(cell) for cell in filled):
            return [column]
    return []
