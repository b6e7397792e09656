"""COCO: one JSON file for the whole set."""

import json
import shutil
from collections.abc import Iterator
from itertools import count
from typing import Any

from pycocotools import mask as coco_masks

from ...structures.coco_boxes import to_coco
from ..folder import ExportFolder
from ..labelled import LabelledSet
from ..polygons import mask_outline
from .text import write_json_list

_FILE = "annotations.json"
_DATUMARO_FILE = "annotations/instances_default.json"  # The same, where CVAT's library looks.
FILES = (_FILE, _DATUMARO_FILE)


def _images(labelled: LabelledSet) -> Iterator[dict[str, Any]]:
    for image_id, image in enumerate(labelled.images(), 1):
        entry = {"id": image_id, "file_name": image.name}
        entry |= {"width": image.width, "height": image.height}
        if image.verified:
            entry["verified"] = True
        yield entry | image.place_in_video()


def _annotations(labelled: LabelledSet) -> Iterator[dict[str, Any]]:
    ids = count(1)
    for image_id, image in enumerate(labelled.images(), 1):
        for entry in to_coco([], [image.boxes], [])["annotations"]:
            entry |= {"id": next(ids), "image_id": image_id}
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
    header = to_coco([], [], labelled.classes)
    with folder.open_text(_FILE) as file:
        file.write("{")
        for key in ("info", "licenses", "categories"):
            file.write(f'"{key}": {json.dumps(header[key])},\n')
        file.write('"images": ')
        write_json_list(file, _images(labelled))
        file.write(',\n"annotations": ')
        write_json_list(file, _annotations(labelled))
        file.write("}\n")
    with folder.open(_DATUMARO_FILE) as copy, (folder.path / _FILE).open("rb") as original:
        shutil.copyfileobj(original, copy)
