"""True boxes. Only evaluation loads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from detectron2.data import MetadataCatalog
from detectron2.structures import BoxMode

from ..data.formats.labels import Label, Labels
from ..data.names import class_key
from ..data.records import ImageRecord
from ..data.registered import registered_dicts
from ..data.voc import has_voc_layout, load_voc_labels
from ..errors import SpdlError


@dataclass(frozen=True)
class GroundTruth:
    """One image's objects. A detection of a difficult one or a crowd counts neither way."""

    boxes: np.ndarray  # (N, 4) xyxy
    classes: np.ndarray
    difficult: np.ndarray
    crowd: np.ndarray


def _truth(rows: Sequence[tuple[Sequence[float], int, bool, bool]]) -> GroundTruth:
    rows = [row for row in rows if row[0][2] > row[0][0] and row[0][3] > row[0][1]]
    return GroundTruth(
        np.array([row[0] for row in rows], float).reshape(-1, 4),
        np.array([row[1] for row in rows], int),
        np.array([row[2] or row[3] for row in rows], bool),
        np.array([row[3] for row in rows], bool),
    )


def _xyxy(label: Label, kind: str, record: ImageRecord) -> list[float]:
    values = np.array([str(value).replace(",", ".") for value in label.coordinates], float)
    if not np.isfinite(values).all():
        raise ValueError("a coordinate is not finite")
    if kind == "voc":
        x1, y1, x2, y2 = values
        # VOC counts pixels from 1 and includes the last. Tools write an empty box as a point.
        return [x1 - 1, y1 - 1, x2, y2] if x2 > x1 and y2 > y1 else [0, 0, 0, 0]
    if kind == "coco":
        x, y, width, height = values
        return [x, y, x + width, y + height]
    if len(values) > 5:  # A YOLO polygon.
        points = values.reshape(-1, 2)
    else:
        x, y, width, height = values[:4]
        points = np.array([[x - width / 2, y - height / 2], [x + width / 2, y + height / 2]])
    points = points * (record.width, record.height)
    return [*points.min(axis=0), *points.max(axis=0)]


def truth_from_labels(
    labels: Sequence[Label], source: Labels, record: ImageRecord, classes: Sequence[str]
) -> GroundTruth:
    """Empty boxes, and objects of classes that the model lacks, are left out."""
    index = {class_key(name): number for number, name in enumerate(classes)}
    try:
        return _truth(
            [
                (_xyxy(x, source.kind, record), index[class_key(x.name)], x.difficult, x.crowd)
                for x in labels
                if class_key(x.name) in index and any(v not in (None, "") for v in x.coordinates)
            ]
        )
    except ValueError as error:
        raise SpdlError(
            f"{source.source}: a box of '{record.name}' is not four numbers ({error})."
        ) from error


def load_ground_truth(
    names: Sequence[str], records: Sequence[ImageRecord], classes: Sequence[str]
) -> list[GroundTruth]:
    """The truth for `records`, which come from the registered sets `names`; empty where none."""
    by_id = {record.image_id: record for record in records}
    found: dict[object, GroundTruth] = {}
    for name in names:
        if has_voc_layout(name):
            source = Labels(Path(MetadataCatalog.get(name).dirname), "voc", load_voc_labels(name))
            for key in source.images.keys() & by_id:
                found[key] = truth_from_labels(source.images[key], source, by_id[key], classes)
            continue
        for entry in registered_dicts(name):
            found[entry.get("image_id")] = _truth(
                [
                    (
                        BoxMode.convert(list(item["bbox"]), item["bbox_mode"], BoxMode.XYXY_ABS),
                        item["category_id"],
                        bool(item.get("difficult")),
                        bool(item.get("iscrowd")),
                    )
                    for item in entry.get("annotations", ())
                    if "bbox" in item
                ]
            )
    return [found.get(record.image_id, _truth([])) for record in records]
