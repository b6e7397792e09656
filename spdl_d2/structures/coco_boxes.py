"""Scored boxes as the parts of a COCO file, and back, one image at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from .boxes import ScoredBoxes
from .records import ImageRecord

Entry = dict[str, Any]
_COCO_FIELDS = {"id", "image_id", "category_id", "bbox", "area", "iscrowd", "score", "segmentation"}


def coco_header(classes: Sequence[str]) -> dict[str, Any]:
    """All of a file but its "images" and "annotations". Ids count from 1."""
    return {
        "info": {"description": "Model-labelled by spdl_d2", "format": 1},
        "licenses": [],
        "categories": [
            {"id": index, "name": name, "supercategory": "object"}
            for index, name in enumerate(classes, 1)
        ],
    }


def coco_images(records: Iterable[ImageRecord]) -> Iterator[Entry]:
    for image_id, x in enumerate(records, 1):
        entry = {"id": image_id, "file_name": x.name, "width": x.width, "height": x.height}
        yield entry | ({"mirrored": True} if x.flipped else {})


def coco_annotations(found: Iterable[ScoredBoxes]) -> Iterator[Entry]:
    """For each image's boxes. One to ignore is a crowd, COCO's way to say "ignore this region"."""
    ids = count(1)
    for image_id, boxes in enumerate(found, 1):
        extras = {name: values for name, values in boxes.extras.items() if name != "masks"}
        for row, (x1, y1, x2, y2) in enumerate(boxes.boxes.astype(float).round(2).tolist()):
            yield {
                "id": next(ids),
                "image_id": image_id,
                "category_id": int(boxes.classes[row]) + 1,
                "bbox": [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)],
                "area": round((x2 - x1) * (y2 - y1), 2),
                "iscrowd": int(boxes.ignore[row]),
                "score": float(boxes.scores[row]),
                **{name: values[row].tolist() for name, values in extras.items()},
                **({"segmentation": mask} if (mask := boxes.masks[row]) else {}),
            }


def _as_boxes(annotations: Sequence[Entry]) -> ScoredBoxes:
    names = sorted({name for x in annotations for name in x} - _COCO_FIELDS)
    extras = {name: [x.get(name, False) for x in annotations] for name in names}
    if any(masks := [x.get("segmentation") or None for x in annotations]):
        extras["masks"] = masks
    return ScoredBoxes(
        [[x, y, x + width, y + height] for x, y, width, height in (x["bbox"] for x in annotations)],
        [x["category_id"] - 1 for x in annotations],
        [x["score"] for x in annotations],
        extras,
    )


def from_coco(images: Iterable[Entry], annotations: Iterator[Entry]) -> Iterator[ScoredBoxes]:
    """Each image's boxes, from what `coco_images` and `coco_annotations` gave."""
    following = next(annotations, None)
    for image in images:
        own = []
        while following is not None and following["image_id"] == image["id"]:
            own.append(following)
            following = next(annotations, None)
        yield _as_boxes(own)
    if following is not None:
        raise ValueError("its boxes are not in the order of its images")
