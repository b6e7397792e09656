"""Boxes as the text of COCO, VOC and YOLO files, by relative path."""

import json
import re
import xml.etree.ElementTree as ET
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import yaml

from ..boxes import ScoredBoxes
from ..data.coco_boxes import to_coco
from ..data.names import image_id
from ..data.records import ImageRecord

Files = dict[str, str]
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _stems(records: Sequence[ImageRecord]) -> list[str]:
    """Names without their extension, unless two images would then share a file."""
    uses = Counter(image_id(record.name) for record in records)
    return [image_id(r.name) if uses[image_id(r.name)] == 1 else r.name for r in records]


def coco_files(
    records: Sequence[ImageRecord], found: Sequence[ScoredBoxes], classes: Sequence[str]
) -> Files:
    return {"annotations.json": json.dumps(to_coco(records, found, classes), allow_nan=False)}


def _add(parent: ET.Element, **children: Any) -> None:
    for tag, text in children.items():
        ET.SubElement(parent, tag).text = _NOT_XML.sub("\ufffd", str(text))


def voc_files(
    records: Sequence[ImageRecord], found: Sequence[ScoredBoxes], classes: Sequence[str]
) -> Files:
    files = {}
    for stem, record, boxes in zip(_stems(records), records, found, strict=True):
        root = ET.Element("annotation")
        _add(root, filename=record.name)
        _add(ET.SubElement(root, "size"), width=record.width, height=record.height, depth=3)
        for row, (x1, y1, x2, y2) in enumerate(np.round(boxes.boxes).astype(int).tolist()):
            item = ET.SubElement(root, "object")
            _add(
                item, name=classes[boxes.classes[row]], pose="Unspecified", truncated=0, difficult=0
            )
            # VOC counts pixels from 1, and includes the last.
            corners = {"xmin": min(x1 + 1, x2), "ymin": min(y1 + 1, y2), "xmax": x2, "ymax": y2}
            _add(ET.SubElement(item, "bndbox"), **{key: max(x, 1) for key, x in corners.items()})
            numbers = {"score": boxes.scores, **boxes.extras}
            _add(item, **{name: f"{values[row]:.4f}" for name, values in numbers.items()})
        ET.indent(root)
        files[f"Annotations/{stem}.xml"] = ET.tostring(root, encoding="unicode") + "\n"
    return files


def yolo_files(
    records: Sequence[ImageRecord], found: Sequence[ScoredBoxes], classes: Sequence[str]
) -> Files:
    """Without scores: readers take a sixth number for part of a polygon."""
    names = {"nc": len(classes), "names": list(classes)}
    files = {
        "data.yaml": yaml.safe_dump(names, allow_unicode=True),
        "classes.txt": "".join(f"{name}\n" for name in classes),
    }
    for stem, record, boxes in zip(_stems(records), records, found, strict=True):
        corners = boxes.boxes / np.array([record.width, record.height] * 2)
        rows = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
        files[f"labels/{stem}.txt"] = "".join(
            f"{label} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
            for label, (x, y, width, height) in zip(boxes.classes, rows, strict=True)
        )
    return files


FORMATS: dict[str, Callable[..., Files]] = {
    "coco": coco_files,
    "voc": voc_files,
    "yolo": yolo_files,
}
