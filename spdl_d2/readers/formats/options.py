"""The choices that settle how tags are read. Each is a flag of `check` and `train`."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import SpdlError
from ..names import class_key, quoted

UNCERTAIN_CHOICES = ("unknown", "yes", "no", "skip")
FRAMES_PER_CLIP = 10
Names = str | Sequence[str] | None  # A list, or one text with commas between the names.


@dataclass(frozen=True)
class TagOptions:
    """How to read tags. Whatever is left out is worked out from the file, or asked for.

    Args:
        image_column: the table's column of image names.
        tag_column: the columns, or Label Studio's fields, whose cells hold tags.
        tag_separator: what separates a cell's tags: a mark, "space" or "none".
        folder_column: the column that gives each image's folder.
        class_columns: the columns that each stand for one class.
        ignore_columns: columns to pass over.
        keep_tags: words such as "empty" that are classes here, and do not mean "nothing".
        negative_tags: further tags or folders that mean that nothing is there.
        uncertain: what -1, "?" or any probability means: "unknown", "yes", "no", or "skip" the
            image. By default it is unknown, unless the probability is near 0 or 1.
        incomplete: a missing tag or a blank cell means unknown, and not absent.
        accept_predictions: take boxes that a model drew as if a person had checked them.
        keywords: take the tags from the images' XMP and IPTC keywords.
        split: the split of a download to use, or "all". By default its training split.
        group_column: the columns that name each image's burst or event, whose tags it then shares.
        frames_per_clip: the most frames that are taken from a video.
    """

    image_column: str | None = None
    tag_column: Names = None
    tag_separator: str | None = None
    folder_column: str | None = None
    class_columns: Names = None
    ignore_columns: Names = None
    keep_tags: Names = None
    uncertain: str | None = None
    keywords: bool = False
    split: str | None = None
    incomplete: bool = False
    accept_predictions: bool = False
    negative_tags: Names = None
    group_column: Names = None
    frames_per_clip: int = FRAMES_PER_CLIP

    def __post_init__(self) -> None:
        if self.uncertain not in (None, *UNCERTAIN_CHOICES):
            raise SpdlError(f"uncertain is '{self.uncertain}'; choose unknown, yes, no or skip.")
        if self.frames_per_clip < 1:
            raise SpdlError(f"--frames-per-clip is {self.frames_per_clip}; it must be at least 1.")
        if self.tag_column and self.class_columns:
            raise SpdlError("Give either --tag-column or --class-columns, not both.")
        kept, negative = (
            set(map(class_key, as_names(x))) for x in (self.keep_tags, self.negative_tags)
        )
        if both := sorted(kept & negative):
            raise SpdlError(f"Both --keep-tags and --negative-tags name {quoted(both)}.")

    def for_boxes(self, holds_tags: bool) -> "TagOptions":
        """The flags about columns describe a file of boxes only if it also `holds_tags`."""
        if holds_tags:
            return self
        return TagOptions(split=self.split, accept_predictions=self.accept_predictions)


def as_names(names: Names) -> list[str]:
    if isinstance(names, str):
        names = names.split(",")
    return [name.strip() for name in names or () if name.strip()]
