"""What every reader is given, and what it returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..names import ImageIndex
from .options import TagOptions
from .shapes import Shape

Skipped = list[dict[str, str]]  # Of {"file", "reason"}.
# A large file may list millions of images that are not on disk. The rest are only counted.
MAX_MISSING_NAMED = 10_000
EVERY_CLASS = ""


class Label(NamedTuple):
    """A class in an image. Its shape stays unparsed until boxes are asked for.

    `present` is False where a file says that the class is not there, and None where it is unsure.
    """

    name: str
    shape: Shape | None = None
    difficult: bool = False
    crowd: bool = False
    present: bool | None = True


@dataclass(frozen=True)
class Request:
    """The images that labels are wanted for, and whether they are wanted for their boxes."""

    index: ImageIndex
    options: TagOptions = field(default_factory=TagOptions)
    for_boxes: bool = False


@dataclass
class Labels:
    """The content of a label file, or of a folder of them.

    Attributes:
        source: the file or folder, as the user would name it.
        kind: the format's name.
        images: what each image shows, by its name as the source spells it.
        classes: the classes that the source declares, in its order.
        sizes: (width, height) of the images for which the source states it.
        notes: what the user should know about the reading.
        files: the files that were read.
        skipped: the entries that lead to no one image, once they are matched.
        split: the split that the reader kept to, if the source has several.
        absent, unknown: by image, the keys of the classes that are said to be so, or
            `EVERY_CLASS`. `interpret` moves them here, out of `images`.
    """

    source: Path
    kind: str
    images: dict[str, list[Label]] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    sizes: dict[str, tuple[object, object]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    skipped: Skipped = field(default_factory=list)
    split: str | None = None
    absent: dict[str, set[str]] = field(default_factory=dict)
    unknown: dict[str, set[str]] = field(default_factory=dict)

    def add(self, image: str, labels: Iterable[Label]) -> None:
        self.images.setdefault(image, []).extend(labels)

    def drop(self, images: Iterable[str]) -> None:
        for image in images:
            del self.images[image]
            self.sizes.pop(image, None)
