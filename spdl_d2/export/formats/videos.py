"""The summary that goes with any export of videos: a row for each class that a video shows."""

import csv
from itertools import groupby

from ...readers.formats.cells import as_cell
from ..folder import ExportFolder
from ..labelled import LabelledSet
from ..tracks import sightings

FILE = "videos.csv"
_COLUMNS = (
    *("video", "class", "count", "first_seen", "last_seen", "most_at_once"),
    *("best_frame", "best_time", "best_score"),
)


def write(folder: ExportFolder, labelled: LabelledSet) -> None:
    """A video that shows nothing has one row, without a class."""
    with folder.open_text(FILE) as file:
        table = csv.writer(file)
        table.writerow(_COLUMNS)
        for name, frames in groupby(labelled.images(), lambda image: image.video):
            if name is None:
                continue
            seen = sightings(frames)
            if not seen:
                table.writerow([as_cell(name), "", 0, "", "", 0, "", "", ""])
            for label, x in seen.items():
                cells = [len(x.objects), x.first, x.last, x.most_at_once]
                best = [x.best.frame, x.best.time, f"{x.best_score:.4f}"]
                table.writerow([as_cell(name), as_cell(labelled.classes[label]), *cells, *best])
