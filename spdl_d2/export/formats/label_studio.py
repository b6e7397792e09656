"""Label Studio: tasks with pre-annotations, and the labelling interface that fits them."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from ...inference.draw import class_colour
from ...utils.files import json_list
from ..folder import ExportFolder
from ..images import image_file
from ..labelled import LabelledImage, LabelledSet
from ..names import is_replaced
from .text import xml_text

_TASKS, _INTERFACE = "tasks.json", "label_config.xml"
FILES = (_TASKS, _INTERFACE)
_LOCAL_FILES = "/data/local-files/?d="  # Followed by a path below Label Studio's document root.


def _interface(classes: Sequence[str]) -> ET.Element:
    view = ET.Element("View")
    ET.SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    labels = ET.SubElement(view, "RectangleLabels", name="label", toName="image")
    for index, name in enumerate(classes):
        ET.SubElement(labels, "Label", value=name, background=class_colour(index))
    return view


def _region(image: LabelledImage, row: int, classes: Sequence[str]) -> dict[str, Any]:
    found = image.boxes
    percent = 100 * found.boxes[row].astype(float) / np.array([image.width, image.height] * 2)
    x1, y1, x2, y2 = percent.clip(0, 100).tolist()
    rectangle = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
    return {
        "id": f"box{row + 1}",
        "type": "rectanglelabels",
        "from_name": "label",
        "to_name": "image",
        "original_width": image.width,
        "original_height": image.height,
        "image_rotation": 0,
        "value": rectangle | {"rectanglelabels": [classes[found.classes[row]]]},
        **({} if image.verified else {"score": float(found.scores[row])}),
        **({"meta": {"text": [f"track {image.track_ids[row]}"]}} if image.video else {}),
    }


def _task(folder: ExportFolder, image: LabelledImage, classes: Sequence[str]) -> dict[str, Any]:
    """A person's boxes are an annotation; the model's are a prediction, which awaits one."""
    data = {"image": _LOCAL_FILES + quote(image_file(folder, image))} | image.place_in_video()
    if is_replaced(image.name, image.stem):
        data["original_name"] = image.name
    regions = [_region(image, row, classes) for row in range(len(image.boxes))]
    if image.verified:
        return {"data": data, "annotations": [{"result": regions}]}
    score = float(image.boxes.scores.mean()) if regions else 0.0
    prediction = {"model_version": "spdl_d2", "score": score, "result": regions}
    return {"data": data, "predictions": [prediction]}


def write(folder: ExportFolder, labelled: LabelledSet) -> None:
    with folder.open_text(_TASKS) as file:
        file.writelines(json_list(_task(folder, x, labelled.classes) for x in labelled.images()))
    folder.write_text(_INTERFACE, xml_text(_interface(labelled.classes)))
