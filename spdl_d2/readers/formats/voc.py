"""PASCAL VOC: one XML file per image. ILSVRC and LabelMe's web tool use the same frame."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path

from ...errors import SpdlError
from .documents import read_xml
from .labels import Label, Labels, Request
from .shapes import Shape, shape_if_given
from .sidecars import name_sidecars


def _shape(item: ET.Element) -> Shape | None:
    if item.find("bndbox") is None:
        points = item.findall("polygon/pt")
        return shape_if_given("points", [x.findtext(axis) for x in points for axis in "xy"])
    corners = [item.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")]
    return shape_if_given("voc", corners)


def _is_set(item: ET.Element, flag: str) -> bool:
    return item.findtext(flag, "").strip().lower() in ("1", "1.0", "true")


def _objects(path: Path, root: ET.Element) -> list[Label]:
    if root.tag != "annotation":
        raise SpdlError(f"{path} is not a VOC file: it starts with <{root.tag}>, not <annotation>.")
    return [
        Label(item.findtext("name", "").strip(), _shape(item), _is_set(item, "difficult"))
        for item in root.findall("object")
        if not _is_set(item, "deleted")
    ]


def read_voc_file(path: Path) -> list[Label]:
    return _objects(path, read_xml(path))


def read_voc(folder: Path, files: Sequence[Path], request: Request) -> Labels:
    labels = Labels(folder, "voc")
    for path, name in name_sidecars(folder, files, request.index).items():
        root = read_xml(path)
        if root.tag != "annotation" and not request.index.find(name):
            continue  # Some other program's XML.
        labels.add(name, _objects(path, root))
        labels.sizes[name] = root.findtext("size/width"), root.findtext("size/height")
        labels.files.append(path)
    return labels
