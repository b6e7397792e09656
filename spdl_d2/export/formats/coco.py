"""COCO: one JSON file for the whole set."""

import shutil
from collections.abc import Iterator
from typing import Any

from pycocotools import mask as coco_masks

from ...readers.receipts import FINGERPRINT_KEY, fingerprint
from ...structures.coco_boxes import coco_annotations, coco_header
from ...utils.files import json_object
from ..folder import ExportFolder
from ..labelled import LabelledSet
from ..polygons import mask_outline

_FILE = "annotations.json"
_DATUMARO_FILE = "annotations/instances_default.json"  # The same, where CVAT's library looks.
FILES = (_FILE, _DATUMARO_FILE)


def _images(labelled: LabelledSet) -> Iterator[dict[str, Any]]:
    for image_id, image in enumerate(labelled.images(), 1):
        entry = {"id": image_id, "file_name": image.name}
        entry |= {"width": image.width, "height": image.height}
        if image.verified:
            entry["verified"] = True
        else:
            rows = ((x["category_id"], x["bbox"]) for x in coco_annotations([image.boxes.plain()]))
            entry[FINGERPRINT_KEY] = fingerprint(rows)
        yield entry | image.place_in_video()


def _annotations(labelled: LabelledSet) -> Iterator[dict[str, Any]]:
    for entry in coco_annotations(image.boxes for image in labelled.images()):
        # CVAT needs this key even without a mask.
        if mask := entry.setdefault("segmentation", []):
            entry["area"] = int(coco_masks.area(mask))
            # In COCO only crowds are run-length encoded, and CVAT takes such a mask for one.
            if not entry["iscrowd"]:
                outline = mask_outline(mask)
                entry["segmentation"] = [] if outline is None else [outline.ravel().tolist()]
        if entry.get("verified"):
            entry["attributes"] = {"verified": True}  # Where CVAT looks for it.
        yield entry


def write(folder: ExportFolder, labelled: LabelledSet) -> None:
    lists = {"images": _images(labelled), "annotations": _annotations(labelled)}
    with folder.open_text(_FILE) as file:
        file.writelines(json_object(coco_header(labelled.classes), lists))
    with folder.open(_DATUMARO_FILE) as copy, (folder.path / _FILE).open("rb") as original:
        shutil.copyfileobj(original, copy)
