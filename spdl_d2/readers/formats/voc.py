"""PASCAL VOC: one XML file per image. ILSVRC and LabelMe's web tool use the same frame."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import SpdlError
from ..receipts import Receipts, Rows
from .documents import Element, read_xml
from .labels import EMPTY, Label, Labels, Request, flagged, is_yes
from .shapes import Shape, in_degrees, is_turned, shape_if_given, unread
from .sidecars import name_sidecars

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_OUTLINES = ("robndbox", "bndbox", "polygon", "segm/box")  # The first that an object has counts.


def _attributes(item: Element) -> dict[str, str]:
    """Its plain children, and CVAT's attributes, which it writes as elements or as name=value."""
    found = {child.tag: child.text for child in item}
    found |= dict(re.findall(r"(\w+)=([^,]*)", item.findtext("attributes", "")))
    return found | {x.findtext("name"): x.findtext("value") for x in item.findall("attributes/*")}


def _shape(outline: Element, rotation: object) -> Shape | None:
    def values(*keys: str) -> list[str | None]:
        return [outline.findtext(key) for key in keys]

    if outline.tag == "robndbox":  # roLabelImg's.
        shape = shape_if_given("cxcywh", values("cx", "cy", "w", "h"))
        rotation = in_degrees(outline.findtext("angle"))
    elif outline.tag == "polygon":  # As <pt><x/><y/></pt>, or as <x1/><y1/><x2/>...
        numbers = (
            [x.text for x in outline.iter() if re.fullmatch(rf"{a}\d*", x.tag)] for a in "xy"
        )
        shape = shape_if_given(
            "points", [x for point in zip(*numbers, strict=False) for x in point]
        )
    else:
        shape = shape_if_given("voc", values(*_CORNERS))
    return shape and shape._replace(rotation=rotation)


def _labels(item: Element) -> list[Label]:
    attributes = _attributes(item)
    outlines: list[Element] = next(filter(None, map(item.findall, _OUTLINES)), [])
    shapes = [_shape(outline, attributes.get("rotation", 0)) for outline in outlines] or [None]
    if any(is_turned(item.findtext(x)) for x in ("angle", "bndbox/angle", "bndbox/rotation")):
        shapes = [unread("a box with an angle")] if item.find("robndbox") is None else shapes
    label = flagged(Label(item.findtext("name", "").strip()), attributes)
    other = unread("an object with no outline of a known kind")
    return [label._replace(shape=shape or other) for shape in shapes]


def _objects(path: Path, root: Element) -> list[Label]:
    if root.tag != "annotation":
        raise SpdlError(f"{path} is not a VOC file: it starts with <{root.tag}>, not <annotation>.")
    items = [*root.findall("object"), *root.findall("objects/object")]
    found = [x for item in items if not is_yes(item.findtext("deleted")) for x in _labels(item)]
    outlines = root.iter("bndbox", "robndbox", "polygon")
    if any(map(set(items).isdisjoint, (outline.iterancestors() for outline in outlines))):
        found.append(Label("", unread("an outline outside any <object>")))
    return found


def read_voc_file(path: Path) -> list[Label]:
    return _objects(path, read_xml(path))


def _is_from_cvat(root: Element) -> bool:
    return root.findtext("source/annotation") == "Unknown"


def _looks_exported(root: Element) -> bool:
    """Tools that edit such a file add a <folder>, and drop the scores."""
    return root.find("folder") is None and all(x.findtext("score") for x in root.findall("object"))


def voc_rows(root: Any) -> Rows:
    """Each object's class and corners, from an element of lxml or ElementTree."""
    return [
        (item.findtext("name", "").strip(), [item.findtext(f"bndbox/{x}") for x in _CORNERS])
        for item in root.findall("object")
    ]


def read_voc(folder: Path, files: Sequence[Path], request: Request) -> Labels:
    labels, unverified, has_scores = Labels(folder, "voc"), {}, False
    for path, name in name_sidecars(folder, files, request.index).items():
        root = read_xml(path)
        if root.tag != "annotation" and not request.index.find(name):
            continue  # Some other program's XML.
        found, is_verified = _objects(path, root), is_yes(root.get("verified"))  # LabelImg's mark.
        labels.add(name, found or ([EMPTY] if is_verified else []))
        labels.sizes[name] = root.findtext("size/width"), root.findtext("size/height")
        labels.files.append(path)
        if not is_verified:
            unverified[path] = (
                name,
                _looks_exported(root),
                voc_rows(root) if request.for_boxes else (),
            )
            has_scores |= bool(found) and unverified[path][1]
            labels.unseen.update([name] if not found and _is_from_cvat(root) else ())
    receipts = Receipts()
    for path, (name, looks_exported, rows) in unverified.items() if request.for_boxes else ():
        if receipts.is_uncorrected(path, rows, looks_exported and has_scores):
            labels.predicted.add(name)
    return labels
