"""CSV: a row for each box, and one without a class for each image that has none."""

import csv

from ...readers.formats.cells import as_cell
from ..folder import ExportFolder
from ..labelled import LabelledSet

FILE = "boxes.csv"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = ("image", "width", "height", "class", *_CORNERS, "score", "verified")
_VIDEO_COLUMNS = ("frame", "time", "video", "track_id")


def write(folder: ExportFolder, labelled: LabelledSet) -> None:
    columns = (*_COLUMNS, *_VIDEO_COLUMNS) if labelled.videos else _COLUMNS
    with folder.open_text(FILE) as file:
        table = csv.DictWriter(file, columns, extrasaction="ignore")
        table.writeheader()
        for image in labelled.images():
            found, track_ids = image.boxes, image.track_ids
            cells = {"image": as_cell(image.name), "width": image.width, "height": image.height}
            cells |= {"verified": int(image.verified), "video": as_cell(image.video or "")}
            cells |= {"frame": image.frame, "time": image.time}
            if not len(found):
                table.writerow(cells)
            rows = []
            for row, box in enumerate(found.boxes):
                cells |= {key: f"{x:.2f}" for key, x in zip(_CORNERS, box, strict=True)}
                cells["class"] = as_cell(labelled.classes[found.classes[row]])
                cells |= {"score": f"{found.scores[row]:.4f}", "track_id": track_ids[row] or ""}
                table.writerow(cells)
                rows.append((labelled.classes[found.classes[row]], [cells[x] for x in _CORNERS]))
            if not image.verified:
                folder.note_model_boxes(FILE, rows)
