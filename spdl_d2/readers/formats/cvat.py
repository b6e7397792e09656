"""CVAT's XML for images, and Datumaro's JSON, which CVAT also exports."""

import re
import xml.etree.ElementTree as ET
from pathlib import Path
from typing import Any

from ...errors import SpdlError
from .documents import expecting, xml_elements
from .labels import MAX_MISSING_NAMED, Label, Labels, Request
from .shapes import Shape, shape_if_given

_ATTRIBUTES = {
    "box": ("xyxy", ("xtl", "ytl", "xbr", "ybr")),
    "ellipse": ("ellipse", ("cx", "cy", "rx", "ry")),
    "mask": ("xywh", ("left", "top", "width", "height")),
}


def _local_name(element: ET.Element) -> str:
    return element.tag.rpartition("}")[2]


def _shape(element: ET.Element) -> Shape | None:
    """Tags, points, lines and skeletons have none."""
    kind = _local_name(element)
    if kind == "polygon":
        return shape_if_given("points", re.split("[,;]", element.get("points", "")))
    if kind not in _ATTRIBUTES:
        return None
    form, keys = _ATTRIBUTES[kind]
    shape = shape_if_given(form, [element.get(key) for key in keys])
    return shape and shape._replace(rotation=element.get("rotation", 0))


def read_cvat(path: Path, request: Request) -> Labels:
    labels, unlisted = Labels(path, "cvat"), 0
    for image in xml_elements(path):
        if _local_name(image) != "image" or not (name := image.get("name")):
            continue
        if subset := image.get("subset"):  # A project's export has a folder for each subset.
            name = f"{subset}/{name}" if request.index.find(f"{subset}/{name}") else name
        if len(labels.images) < MAX_MISSING_NAMED or request.index.may_find(name):
            items = [item for item in image if item.get("label")]
            labels.add(name, [Label(item.attrib["label"], _shape(item)) for item in items])
            labels.sizes[name] = image.get("width"), image.get("height")
        else:
            unlisted += 1
        image.clear()
    if not labels.images:
        raise SpdlError(
            f"{path} has no <image> elements. Export as 'CVAT for images'; for VOC, give the "
            "folder of XML files."
        )
    if unlisted:
        labels.notes.append(f"{path} lists {unlisted} more images that are not in the folder.")
    return labels


def is_datumaro(content: dict[str, Any]) -> bool:
    return "items" in content and isinstance(content.get("categories"), dict)


def _datumaro_shape(annotation: dict[str, Any]) -> Shape | None:
    if annotation["type"] == "bbox":
        x, y, width, height = annotation["bbox"]
        rotation = annotation.get("attributes", {}).get("rotation", 0)
        return Shape("xyxy", (x, y, x + width, y + height), rotation=rotation)
    return Shape("points", annotation["points"]) if annotation["type"] == "polygon" else None


def read_datumaro(path: Path, content: dict[str, Any]) -> Labels:
    labels = Labels(path, "datumaro")
    with expecting(path, "Datumaro file"):
        names = [str(label["name"]) for label in content["categories"]["label"]["labels"]]
        for item in content["items"]:
            labelled = [x for x in item["annotations"] if x.get("label_id") is not None]
            name = str(item["id"])
            labels.add(name, [Label(names[x["label_id"]], _datumaro_shape(x)) for x in labelled])
            if size := item.get("image", {}).get("size"):
                labels.sizes[name] = size[1], size[0]
    return labels
