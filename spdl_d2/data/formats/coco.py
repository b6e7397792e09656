"""COCO's JSON."""

from pathlib import Path
from typing import Any

from ...errors import SpdlError
from .labels import Label, Labels


def read_coco(path: Path, content: dict[str, Any]) -> Labels:
    labels = Labels(path, "coco")
    try:
        classes = {
            str(item["id"]): str(item["name"])
            for item in content["categories"]
            if item["name"] not in (None, "")
        }
        files = {str(item["id"]): str(item["file_name"]) for item in content["images"]}
        labels.images = {name: [] for name in files.values()}
        for item in content["annotations"]:
            name, crowd = classes[str(item["category_id"])], item.get("iscrowd") in (1, "1")
            label = Label(name, item.get("bbox") or (), crowd=crowd)
            labels.add(files[str(item["image_id"])], [label])
    except (KeyError, TypeError) as error:
        raise SpdlError(
            f"{path} is not a whole COCO file: a key or an id is missing ({error}). It needs "
            "'images', 'categories', and 'annotations' that refer to them."
        ) from error
    return labels
