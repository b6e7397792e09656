"""CSV: a row for each box, and one without a class for each image that has none."""

import csv
from collections.abc import Sequence
from typing import Any

from ...readers.formats.cells import as_cell
from ..folder import ExportFolder
from ..labelled import LabelledImage, LabelledSet

FILE = "boxes.csv"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
COLUMNS = ("image", "width", "height", "class", *_CORNERS, "score", "verified")
VIDEO_COLUMNS = ("frame", "time", "video", "track_id")


def rows_of(image: LabelledImage, classes: Sequence[str]) -> list[dict[str, Any]]:
    found, track_ids = image.boxes, image.track_ids
    cells = {"image": as_cell(image.name), "width": image.width, "height": image.height}
    cells |= {"verified": int(image.verified), "video": as_cell(image.video or "")}
    cells |= {"frame": image.frame, "time": image.time}
    rows = [
        cells
        | {key: f"{x:.2f}" for key, x in zip(_CORNERS, box, strict=True)}
        | {"class": as_cell(classes[found.classes[row]])}
        | {"score": f"{found.scores[row]:.4f}", "track_id": track_ids[row] or ""}
        for row, box in enumerate(found.boxes)
    ]
    return rows or [cells]


def write(folder: ExportFolder, labelled: LabelledSet) -> None:
    columns = (*COLUMNS, *VIDEO_COLUMNS) if labelled.videos else COLUMNS
    with folder.open_text(FILE) as file:
        table = csv.DictWriter(file, columns, extrasaction="ignore")
        table.writeheader()
        for image in labelled.images():
            table.writerows(rows := rows_of(image, labelled.classes))
            if not image.verified:
                boxes = [
                    (labelled.classes[label], [row[x] for x in _CORNERS])
                    for label, row in zip(image.boxes.classes, rows, strict=False)
                ]
                folder.note_model_boxes(FILE, boxes)
