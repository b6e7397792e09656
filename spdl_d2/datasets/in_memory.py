"""Registering images that were read from a folder as a Detectron2 data set."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from ..readers.ground_truth import GroundTruth
from ..structures.records import TaggedSet


def _annotations(truth: GroundTruth) -> list[dict[str, Any]]:
    columns = {
        "bbox": truth.boxes,
        "category_id": truth.classes,
        "difficult": truth.difficult,
        "iscrowd": truth.crowd.astype(int),
    }
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), bbox_mode=BoxMode.XYXY_ABS) for row in rows]


@contextmanager
def registered_as(
    name: str, images: TaggedSet, ground_truth: Sequence[GroundTruth] = (), **metadata: Any
) -> Iterator[None]:
    """While the context lasts, `name` is a data set of these images, with boxes to score by."""
    entries: list[dict[str, Any]] = [
        {"spdl_record": x, "file_name": x.file_name, "image_id": x.image_id} for x in images.records
    ]
    for entry, truth in zip(entries, ground_truth, strict=False):
        entry["annotations"] = _annotations(truth)
    DatasetCatalog.register(name, lambda: entries)
    MetadataCatalog.pop(name, None)  # Merely asking for a name's metadata creates some.
    MetadataCatalog.get(name).set(thing_classes=images.classes, **metadata)
    try:
        yield
    finally:
        DatasetCatalog.remove(name)
        MetadataCatalog.remove(name)
