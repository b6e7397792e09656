"""CSV: a row for each box, and one without a class for each image that has none."""

import csv

from ..folder import ExportFolder
from ..labelled import LabelledSet

FILE = "boxes.csv"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = ("image", "width", "height", "class", *_CORNERS, "score", "verified")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.startswith(_FORMULA_STARTS) else name


def write(folder: ExportFolder, labelled: LabelledSet) -> None:
    columns = (*_COLUMNS, "frame", "time") if labelled.video else _COLUMNS
    with folder.open_text(FILE) as file:
        table = csv.DictWriter(file, columns, extrasaction="ignore")
        table.writeheader()
        for image in labelled.images():
            found = image.boxes
            cells = {"image": _as_text(image.name), "width": image.width, "height": image.height}
            cells |= {"frame": image.frame, "time": image.time, "verified": int(image.verified)}
            if not len(found):
                table.writerow(cells)
            for box, label, score in zip(found.boxes, found.classes, found.scores, strict=True):
                corners = {key: f"{x:.2f}" for key, x in zip(_CORNERS, box, strict=True)}
                name = _as_text(labelled.classes[label])
                table.writerow(cells | corners | {"class": name, "score": f"{score:.4f}"})
