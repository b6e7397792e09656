"""Scored boxes as a whole COCO file, and back."""

from collections.abc import Sequence
from typing import Any

from .boxes import ScoredBoxes
from .records import ImageRecord

_COCO_FIELDS = {"id", "image_id", "category_id", "bbox", "area", "iscrowd", "score", "segmentation"}


def to_coco(
    records: Sequence[ImageRecord], found: Sequence[ScoredBoxes], classes: Sequence[str]
) -> dict[str, Any]:
    """Ids count from 1. A box to ignore is also a crowd, COCO's way to say "ignore this region"."""
    annotations: list[dict[str, Any]] = []
    for image_id, boxes in enumerate(found, 1):
        for row, (x1, y1, x2, y2) in enumerate(boxes.boxes.astype(float).round(2).tolist()):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": int(boxes.classes[row]) + 1,
                    "bbox": [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)],
                    "area": round((x2 - x1) * (y2 - y1), 2),
                    "iscrowd": int(boxes.ignore[row]),
                    "score": float(boxes.scores[row]),
                    **{
                        name: values[row].tolist()
                        for name, values in boxes.extras.items()
                        if name != "masks"
                    },
                    **({"segmentation": mask} if (mask := boxes.masks[row]) else {}),
                }
            )
    return {
        "info": {"description": "Model-labelled by spdl_d2", "format": 1},
        "licenses": [],
        "images": [
            {"id": index, "file_name": r.name, "width": r.width, "height": r.height}
            | ({"mirrored": True} if r.flipped else {})
            for index, r in enumerate(records, 1)
        ],
        "categories": [
            {"id": index, "name": name, "supercategory": "object"}
            for index, name in enumerate(classes, 1)
        ],
        "annotations": annotations,
    }


def from_coco(content: dict[str, Any]) -> list[ScoredBoxes]:
    """Each image's boxes, from a file that `to_coco` wrote."""
    rows: dict[int, list[ScoredBoxes]] = {image["id"]: [] for image in content["images"]}
    for item in content["annotations"]:
        x, y, width, height = item["bbox"]
        values = {
            "boxes": [x, y, x + width, y + height],
            "classes": item["category_id"] - 1,
            "scores": item["score"],
            **{name: value for name, value in item.items() if name not in _COCO_FIELDS},
        }
        masks = {"masks": [item["segmentation"]]} if item.get("segmentation") else {}
        arrays = {name: [value] for name, value in values.items()} | masks
        rows[item["image_id"]].append(ScoredBoxes.from_arrays(arrays))
    return [ScoredBoxes.join(found) for found in rows.values()]
