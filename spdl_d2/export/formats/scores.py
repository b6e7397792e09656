"""Scores: a row for each image or video, with each class's best score and what was found."""

import csv
from itertools import groupby

import numpy as np

from ...readers.formats.cells import as_cell
from ..folder import ExportFolder
from ..labelled import LabelledSet

FILE = "scores.csv"
_IMAGE, _FOUND = "image", "found"


def write(folder: ExportFolder, labelled: LabelledSet) -> None:
    classes = labelled.classes
    names = [f"{x} (class)" if x in (_IMAGE, _FOUND) else x for x in classes]
    with folder.open_text(FILE) as file:
        table = csv.writer(file)
        table.writerow([_IMAGE, *map(as_cell, names), _FOUND])
        for name, images in groupby(labelled.images(), lambda image: image.video or image.name):
            best, found = np.zeros(len(classes)), set[int]()
            for image in images:
                best = np.maximum(best, image.class_scores or image.boxes.top_scores(len(classes)))
                found.update(image.boxes.classes.tolist())
            answer = ";".join(classes[label] for label in sorted(found))
            table.writerow([as_cell(name), *(f"{x:.4f}" for x in best), as_cell(answer)])
