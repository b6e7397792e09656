"""CVAT's XML for images, and Datumaro's JSON, which CVAT also exports."""

import re
from pathlib import Path
from typing import Any

from ...errors import SpdlError
from .documents import Element, expecting, xml_elements
from .labels import MAX_MISSING_NAMED, Label, Labels, Request, flagged, join_groups
from .shapes import LINE, NO_COORDINATES, POINT, Shape, shape_if_given, unread

_ATTRIBUTES = {
    "box": ("xyxy", ("xtl", "ytl", "xbr", "ybr")),
    "ellipse": ("ellipse", ("cx", "cy", "rx", "ry")),
    "mask": ("xywh", ("left", "top", "width", "height")),
}
_WITHOUT_BOX = {"tag": None, "label": None, "points": POINT, "skeleton": POINT, "polyline": LINE}


def _other_shape(kind: str) -> Shape | None:
    return _WITHOUT_BOX.get(kind, unread(f"a shape of the kind '{kind}'"))


def _shape(element: Element) -> Shape | None:
    kind = element.tag.rpartition("}")[2]
    if kind == "polygon":
        shape = shape_if_given("points", re.split("[,;]", element.get("points", "")))
    elif kind in _ATTRIBUTES:
        form, keys = _ATTRIBUTES[kind]
        shape = shape_if_given(form, [element.get(key) for key in keys])
        shape = shape and shape._replace(rotation=element.get("rotation", 0))
    else:
        return _other_shape(kind)
    return shape or NO_COORDINATES


def _objects(image: Element) -> list[Label]:
    members = []
    for item in image:
        if item.get("label") is not None and item.get("outside") != "1":
            attributes = {child.get("name"): child.text for child in item}
            label = flagged(Label(item.get("label"), _shape(item)), attributes)
            members.append((item.get("group_id", "").lstrip("0") or None, label))
    return join_groups(members)


def read_cvat(path: Path, request: Request) -> Labels:
    labels, unlisted, subsets = Labels(path, "cvat"), 0, {}
    for image in xml_elements(path, "image", "track"):
        if image.tag.endswith("track"):
            raise SpdlError(f"{path} has the tracks of a video. Export as 'CVAT for images'.")
        if not (name := image.get("name")):
            continue
        if subset := image.get("subset", ""):  # A project's export has a folder for each subset.
            is_in_folder = request.index.find(f"{subset}/{name}") or name in subsets
            name = f"{subset}/{name}" if is_in_folder else name
        if len(labels.images) < MAX_MISSING_NAMED or request.index.may_find(name):
            labels.add(name, _objects(image))
            labels.sizes[name], subsets[name] = (image.get("width"), image.get("height")), subset
        else:
            unlisted += 1
    if not labels.images:
        raise SpdlError(
            f"{path} has no <image> elements. Export as 'CVAT for images'; for VOC, give the "
            "folder of XML files."
        )
    if unlisted:
        labels.notes.append(f"{path} lists {unlisted} more images that are not in the folder.")
    labels.keep_split(subsets, request)
    labels.mark_unseen()
    return labels


def is_datumaro(content: dict[str, Any]) -> bool:
    return "items" in content and isinstance(content.get("categories"), dict)


def _datumaro_shape(annotation: dict[str, Any]) -> Shape | None:
    kind, rotation = annotation["type"], annotation.get("attributes", {}).get("rotation", 0)
    if kind == "bbox":
        return Shape("xywh", annotation["bbox"], rotation=rotation)
    if kind == "ellipse":
        x1, y1, x2, y2 = annotation["points"]
        values = (x1 + x2) / 2, (y1 + y2) / 2, abs(x2 - x1) / 2, abs(y2 - y1) / 2
        return Shape("ellipse", values, rotation=rotation)
    if kind == "polygon":
        return Shape("points", annotation["points"])
    if kind == "mask" and "rle" in annotation:
        return Shape("mask", (annotation["rle"],))
    return _other_shape(kind)


def read_datumaro(path: Path, content: dict[str, Any]) -> Labels:
    labels = Labels(path, "datumaro")
    with expecting(path, "Datumaro file"):
        names = [str(label["name"]) for label in content["categories"]["label"]["labels"]]

        def member(annotation: dict[str, Any]) -> tuple[Any, Label]:
            number = annotation.get("label_id")
            label = Label("" if number is None else names[number], _datumaro_shape(annotation))
            return annotation.get("group") or None, flagged(label, annotation.get("attributes", {}))

        for item in content["items"]:
            name = str(item["id"])
            annotations = [x for x in item["annotations"] if x["type"] != "caption"]
            labels.add(name, join_groups(map(member, annotations)))
            if size := item.get("image", {}).get("size"):
                labels.sizes[name] = size[1], size[0]
    labels.mark_unseen()
    return labels
