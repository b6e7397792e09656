"""YOLO, as Ultralytics trains on it: one text file an image, beside the images themselves."""

from collections.abc import Callable

import numpy as np
import yaml

from ...readers.receipts import YOLO_MARK
from ..folder import ExportFolder
from ..images import exported_stem, image_file
from ..labelled import LabelledImage, LabelledSet
from ..polygons import mask_outline
from ..split import validation_stems

FILES = ("data.yaml", "classes.txt", "train.txt", "val.txt")


def label_file(stem: str) -> str:
    return f"labels/{exported_stem(stem)}.txt"


def _box_numbers(image: LabelledImage, row: int) -> np.ndarray:
    """The centre and the size, as fractions of the image."""
    first, last = image.boxes.boxes[row].reshape(2, 2) / [image.width, image.height]
    return np.concatenate([(first + last) / 2, last - first])


def _polygon_numbers(image: LabelledImage, row: int) -> np.ndarray:
    """The mask's outline, as fractions of the image.

    A box without a mask gives its four corners, since a set may not mix boxes and polygons.
    """
    mask = image.boxes.masks[row]
    points = mask_outline(mask) if mask else None
    if points is None:
        x1, y1, x2, y2 = image.boxes.boxes[row]
        points = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])
    return (points / [image.width, image.height]).ravel()


def _write_labels(
    folder: ExportFolder,
    image: LabelledImage,
    numbers_of: Callable[[LabelledImage, int], np.ndarray],
) -> None:
    name, mark = label_file(image.stem), "" if image.verified else YOLO_MARK
    rows = [
        (label, [f"{x:.6f}" for x in numbers_of(image, row)])
        for row, label in enumerate(image.boxes.classes)
    ]
    folder.write_text(name, "".join(f"{x} {y[0]}{mark} {' '.join(y[1:])}\n" for x, y in rows))
    if not image.verified:
        folder.note_model_boxes(name, rows)


def write(folder: ExportFolder, labelled: LabelledSet) -> None:
    """Without scores: readers would take a sixth number for part of a polygon."""
    has_masks = any(any(image.boxes.masks) for image in labelled.images())
    numbers_of = _polygon_numbers if has_masks else _box_numbers
    held_out = validation_stems(labelled)
    with folder.open_text("train.txt") as train, folder.open_text("val.txt") as val:
        for image in labelled.images():
            _write_labels(folder, image, numbers_of)
            listed = f"./{image_file(folder, image)}\n"
            (val if image.stem in held_out else train).write(listed)
        # Ultralytics does not start without a validation image, so a lone image serves as both.
        if not held_out:
            val.write(listed)
    # With no `path`, these are relative to data.yaml, and the folder can be moved.
    names = list(labelled.classes)
    data = {"train": "train.txt", "val": "val.txt", "nc": len(names), "names": names}
    folder.write_text("data.yaml", yaml.safe_dump(data, allow_unicode=True, sort_keys=False))
    folder.write_text("classes.txt", "".join(f"{name}\n" for name in names))
