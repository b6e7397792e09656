"""Counts: a row for each image or video, with the number of objects of each class."""

import csv
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from ...readers.formats.cells import as_cell
from ...readers.images import capture_time
from ...utils.threads import read_ahead
from ..folder import ExportFolder
from ..labelled import LabelledSet
from ..tracks import sightings

FILE = "counts.csv"
_IMAGE, _CAPTURED = "image", "captured"


def _rows(labelled: LabelledSet) -> Iterator[tuple[str, Path | None, list[int]]]:
    """The name, an image's file and the counts. In a video, tracks are counted."""
    labels = range(len(labelled.classes))
    for name, images in groupby(labelled.images(), lambda image: image.video):
        if name is None:
            for x in images:
                yield x.name, x.file, np.bincount(x.boxes.classes, minlength=len(labels)).tolist()
        else:
            seen = sightings(images)
            yield name, None, [len(seen[x].objects) if x in seen else 0 for x in labels]


def write(folder: ExportFolder, labelled: LabelledSet) -> None:
    def captured(name: str, file: Path | None) -> str:
        return capture_time(file) if file else labelled.videos[name].capture_time

    has_times = any(read_ahead(lambda row: captured(*row[:2]), _rows(labelled)))
    names = [f"{x} (class)" if x in (_IMAGE, _CAPTURED) else x for x in labelled.classes]
    with folder.open_text(FILE) as file:
        table = csv.writer(file)
        table.writerow([_IMAGE, *map(as_cell, names), *([_CAPTURED] if has_times else [])])
        for name, image, counts in _rows(labelled):
            table.writerow(
                [as_cell(name), *counts, *([captured(name, image)] if has_times else [])]
            )
