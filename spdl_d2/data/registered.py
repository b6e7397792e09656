"""Detectron2's registered data sets, read for their tags and never for a box."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog

from ..errors import SpdlError
from ..utils.files import file_digest
from ..utils.threads import map_threads
from .images import UnreadableImage, displayed_size
from .records import ImageRecord, TaggedSet
from .voc import has_voc_layout, load_voc_tags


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


def _tags_only(named_entry: tuple[str, dict[str, Any]]) -> ImageRecord:
    dataset, entry = named_entry
    if "spdl_record" in entry:  # From a folder that was just read.
        return replace(entry["spdl_record"], dataset=dataset)
    path = entry["file_name"]
    annotated = (item["category_id"] for item in entry.get("annotations", ()))
    try:
        width, height = displayed_size(path)
    except UnreadableImage as error:
        raise SpdlError(f"{error} Restore it, or take it out of the data set.") from error
    return ImageRecord(
        dataset=dataset,
        file_name=str(Path(path).absolute()),
        name=entry.get("name", Path(path).name),
        image_id=entry.get("image_id", Path(path).stem),
        width=width,
        height=height,
        digest=file_digest(path),
        tags=sorted({int(tag) for tag in entry.get("tags", annotated)}),
    )


def load_tagged_set(names: tuple[str, ...], limit: int = 0) -> TaggedSet:
    """Join registered data sets. A `limit` keeps a fixed random subset of that many images."""
    entries = [(name, entry) for name in names for entry in registered_dicts(name)]
    classes = [MetadataCatalog.get(name).get("thing_classes") for name in names]
    if not entries or not classes[0] or any(other != classes[0] for other in classes):
        raise SpdlError(f"The data sets {names} need images, and one list of thing_classes.")
    if limit:
        chosen = np.random.RandomState(0).permutation(len(entries))[:limit]
        entries = [entries[index] for index in sorted(chosen)]
    return TaggedSet(list(classes[0]), list(map_threads(_tags_only, entries, "Reading images")))
