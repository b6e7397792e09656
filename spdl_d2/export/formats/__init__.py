"""The label formats, each written as the tool that it is meant for expects it."""

from collections.abc import Callable
from dataclasses import dataclass

from ..folder import ExportFolder
from ..labelled import LabelledSet
from . import coco, counts, label_studio, megadetector, scores, table, voc, yolo


@dataclass(frozen=True)
class Format:
    """A label format and its files.

    Attributes:
        write: writes all of them but the images.
        files: those that describe the whole set.
        label_file: gives the file of the image with a stem, if each image has one.
        has_images: whether the images go with the labels, into `images/`.
        has_ignore: whether it can mark a box as a crowd, or as one to ignore.
    """

    write: Callable[[ExportFolder, LabelledSet], None]
    files: tuple[str, ...]
    label_file: Callable[[str], str] | None = None
    has_images: bool = False
    has_ignore: bool = False


FORMATS = {
    "coco": Format(coco.write, coco.FILES, has_ignore=True),
    "voc": Format(voc.write, voc.FILES, voc.label_file, has_ignore=True),
    "yolo": Format(yolo.write, yolo.FILES, yolo.label_file, has_images=True),
    "label-studio": Format(label_studio.write, label_studio.FILES, has_images=True),
    "csv": Format(table.write, (table.FILE,)),
    "counts": Format(counts.write, (counts.FILE,)),
    "scores": Format(scores.write, (scores.FILE,)),
    "megadetector": Format(megadetector.write, (megadetector.FILE,)),
}
