"""PASCAL VOC: one XML file an image, and the lists of a split."""

import json
import xml.etree.ElementTree as ET
from collections.abc import Sequence

import numpy as np

from ...inference.draw import TRACK_ID
from ...readers.formats.voc import voc_rows
from ..folder import ExportFolder
from ..labelled import LabelledImage, LabelledSet
from ..split import validation_stems
from .text import xml_text

_LISTS = ("ImageSets/Main/train.txt", "ImageSets/Main/val.txt")
# Without it, CVAT's importer knows only VOC's own twenty classes. Its other way to name them,
# labelmap.txt, cannot hold a name with a colon.
_CLASSES = "dataset_meta.json"
FILES = (*_LISTS, _CLASSES)


def label_file(stem: str) -> str:
    return f"Annotations/{stem}.xml"


def _add_children(parent: ET.Element, **children: object) -> None:
    for tag, text in children.items():
        ET.SubElement(parent, tag).text = str(text)


def _annotation(image: LabelledImage, classes: Sequence[str]) -> ET.Element:
    # The attribute is LabelImg's mark for an image that a person has checked.
    root = ET.Element("annotation", {"verified": "yes"} if image.verified else {})
    _add_children(root, filename=image.name, **image.place_in_video())
    _add_children(ET.SubElement(root, "size"), width=image.width, height=image.height, depth=3)
    found = image.boxes
    numbers = {"score": found.scores, **found.extras}
    for key in ("masks", "verified", TRACK_ID):
        numbers.pop(key, None)
    for row, (x1, y1, x2, y2) in enumerate(np.round(found.boxes).astype(int).tolist()):
        item = ET.SubElement(root, "object")
        _add_children(item, name=classes[found.classes[row]], pose="Unspecified", truncated=0)
        _add_children(item, difficult=int(found.ignore[row]))
        # VOC counts pixels from 1, and includes the last.
        corners = {"xmin": min(x1 + 1, x2), "ymin": min(y1 + 1, y2), "xmax": x2, "ymax": y2}
        _add_children(ET.SubElement(item, "bndbox"), **{k: max(x, 1) for k, x in corners.items()})
        _add_children(item, **{key: f"{values[row]:.4f}" for key, values in numbers.items()})
        if image.video:
            _add_children(item, track_id=image.track_ids[row])
        if found.verified[row]:
            attribute = ET.SubElement(ET.SubElement(item, "attributes"), "attribute")
            _add_children(attribute, name="verified", value="true")
    return root


def write(folder: ExportFolder, labelled: LabelledSet) -> None:
    held_out = validation_stems(labelled)
    with folder.open_text(_LISTS[0]) as train, folder.open_text(_LISTS[1]) as val:
        for image in labelled.images():
            root, name = _annotation(image, labelled.classes), label_file(image.stem)
            folder.write_text(name, xml_text(root))
            if not image.verified:
                folder.note_model_boxes(name, voc_rows(root))
            (val if image.stem in held_out else train).write(f"{image.stem}\n")
    folder.write_text(_CLASSES, json.dumps({"labels": list(labelled.classes)}) + "\n")
