"""Detectron2 records that carry tags and never a box."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog

from ..errors import SpdlError
from ..files import file_digest, value_digest
from ..passes import map_threads
from .pictures import UnreadablePicture, displayed_size
from .voc import has_voc_layout, load_voc_tags

# file_name, name (to show and export), image_id, width, height, digest (of the file's content),
# and in a tagged set, tags (sorted class indices).
Record = dict[str, Any]


@dataclass
class TaggedSet:
    classes: list[str]
    records: list[Record]

    @property
    def tags(self) -> list[list[int]]:
        return [record["tags"] for record in self.records]

    def digest(self) -> str:
        """Changes with any picture's content, name or tags, but not with the set's place."""
        pictures = [(str(r["image_id"]), r["digest"], r["tags"]) for r in self.records]
        return value_digest([self.classes, pictures])


def registered_dicts(name: str) -> list[dict[str, Any]]:
    if name not in DatasetCatalog:
        raise SpdlError(f"No data set '{name}' is registered. Check the config's DATASETS.")
    try:
        return load_voc_tags(name) if has_voc_layout(name) else DatasetCatalog.get(name)
    except FileNotFoundError as error:
        raise SpdlError(
            f"The data set '{name}' is missing: there is no {error.filename}. Point "
            "DETECTRON2_DATASETS at the folder that holds it; datasets/README.md shows the "
            "layout, and `python datasets/download_voc.py` fetches VOC."
        ) from error


def _tags_only(entry: dict[str, Any]) -> Record:
    if {"digest", "tags", "name"} <= entry.keys() and "annotations" not in entry:
        return entry  # From a folder that was just read.
    path = entry["file_name"]
    annotated = (item["category_id"] for item in entry.get("annotations", ()))
    try:
        width, height = displayed_size(path)
    except UnreadablePicture as error:
        raise SpdlError(f"{error} Restore it, or take it out of the data set.") from error
    return {
        "file_name": str(Path(path).absolute()),
        "name": entry.get("name", Path(path).name),
        "image_id": entry.get("image_id", Path(path).stem),
        "width": width,
        "height": height,
        "digest": file_digest(path),
        "tags": sorted({int(tag) for tag in entry.get("tags", annotated)}),
    }


def load_tagged_set(names: tuple[str, ...], limit: int = 0) -> TaggedSet:
    """Join registered data sets. A `limit` keeps a fixed random subset of that many pictures."""
    entries = [entry for name in names for entry in registered_dicts(name)]
    classes = [MetadataCatalog.get(name).get("thing_classes") for name in names]
    if not entries or not classes[0] or any(other != classes[0] for other in classes):
        raise SpdlError(f"The data sets {names} need pictures, and one list of thing_classes.")
    if limit:
        chosen = np.random.RandomState(0).permutation(len(entries))[:limit]
        entries = [entries[index] for index in sorted(chosen)]
    return TaggedSet(list(classes[0]), list(map_threads(_tags_only, entries, "Reading pictures")))
