"""Reading the true boxes without spdl_d2, so that a fault in its readers cannot hide."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml

SPLITS = ("train", "val", "test")
NO_LABELS = Path()  # Stands for the label file of an image that shows nothing.


@dataclass(frozen=True)
class TrueBox:
    name: str
    xyxy: tuple[float, ...]
    difficult: bool = False


# By split, each image with its label file.
Splits = dict[str, list[tuple[Path, Path]]]
BoxReader = Callable[[Path, int, int], list[TrueBox]]


def voc_boxes(path: Path, width: int, height: int) -> list[TrueBox]:
    boxes = []
    for item in ElementTree.parse(path).getroot().findall("object"):
        corners = ("xmin", "ymin", "xmax", "ymax")
        x1, y1, x2, y2 = (float(item.findtext(f"bndbox/{key}", "")) for key in corners)
        if x2 > x1 and y2 > y1:  # BCCD has a few boxes that are points.
            # VOC counts pixels from 1 and includes the last.
            xyxy = (max(x1 - 1, 0), max(y1 - 1, 0), min(x2, width), min(y2, height))
            boxes.append(
                TrueBox(item.findtext("name", ""), xyxy, item.findtext("difficult") == "1")
            )
    return boxes


def yolo_names(root: Path) -> list[str]:
    return yaml.safe_load((root / "data.yaml").read_text(encoding="utf-8"))["names"]


def yolo_reader(names: Sequence[str]) -> BoxReader:
    def read(path: Path, width: int, height: int) -> list[TrueBox]:
        boxes = []
        for line in filter(str.strip, path.read_text().splitlines()):
            index, *numbers = map(float, line.split())
            points = np.reshape(numbers, (-1, 2))
            if len(points) == 2:  # A centre and sides. More points are a polygon.
                points = points[0] + np.outer([-0.5, 0.5], points[1])
            xyxy = np.append(points.min(0), points.max(0)).clip(0, 1) * ([width, height] * 2)
            if np.ptp(points, axis=0).all():
                boxes.append(TrueBox(names[int(index)], tuple(xyxy.tolist())))
        return boxes

    return read


def corner_reader(names: Sequence[str]) -> BoxReader:
    """For lines of x1, y1, x2, y2 and a class's number, which counts from 1."""

    def read(path: Path, width: int, height: int) -> list[TrueBox]:
        rows = np.loadtxt(path, ndmin=2).tolist()
        return [TrueBox(names[int(row[4]) - 1], tuple(row[:4])) for row in rows]

    return read


def coco_boxes(path: Path, width: int, height: int) -> list[TrueBox]:
    """`path` is a COCO file's path with an image's file name below it."""
    return _coco_file(path.parent)[path.name]


@cache
def _coco_file(path: Path) -> dict[str, list[TrueBox]]:
    coco, boxes = json.loads(path.read_bytes()), defaultdict(list)
    classes = {item["id"]: item["name"] for item in coco["categories"]}
    names = {image["id"]: Path(image["file_name"]).name for image in coco["images"]}
    for item in coco["annotations"]:
        x, y, width, height = item["bbox"]
        box = TrueBox(classes[item["category_id"]], (x, y, x + width, y + height))
        boxes[names[item["image_id"]]].append(box)
    return boxes
