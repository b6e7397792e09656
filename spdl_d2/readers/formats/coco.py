"""COCO's JSON, and COCO Camera Traps, whose annotations need no box."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from ..listing import is_exported
from ..names import class_key
from ..receipts import FINGERPRINT_KEY, fingerprint
from .documents import expecting
from .labels import EMPTY, MAX_MISSING_NAMED, Label, Labels, Request, flagged, is_yes
from .options import as_names
from .shapes import NO_COORDINATES, ONLY_ZEROS, POINT, Shape, is_turned, unread

_NEEDS = "It needs 'images', 'categories', and 'annotations' that refer to them."
_CVATS_LICENSES = [{"name": "", "id": 0, "url": ""}]
_NO_OUTLINES = ("attributes", "bbox")
_ANGLE_KEYS = frozenset({"rotation", "angle", "theta"})  # Each tool means another pivot and unit.


class _Annotation(NamedTuple):
    image_id: Any
    category_id: Any
    shape: Shape | None
    difficult: bool
    crowd: bool
    from_cvat: bool
    verified: bool
    looks_exported: bool


def _shape(item: dict[str, Any], attributes: dict[str, Any]) -> Shape | None:
    box, outline = item.get("bbox"), item.get("segmentation")
    if not _ANGLE_KEYS.isdisjoint(item) and any(is_turned(item.get(x)) for x in _ANGLE_KEYS):
        return unread("a box with an angle")
    if isinstance(box, list) and any(box):
        form = "xyxy" if item.get("bbox_mode") == 0 else "xywh"  # The key is Detectron2's.
        # CVAT gives a turned box as it was before it was turned, and any outline as it is.
        return Shape(form, box, None, 0 if outline else attributes.get("rotation", 0))
    if isinstance(relative := item.get("bbox_relative"), list):  # COCO Camera Traps
        return Shape("xywh", relative, full_size=1)
    if outline and isinstance(outline, dict):
        return Shape("mask", (outline,))
    if outline and isinstance(outline, list):
        parts = [part if isinstance(part, list) else [part] for part in outline]
        return Shape("points", [number for part in parts for number in part])
    if item.get("keypoints"):
        return POINT
    if any(x and isinstance(x, list | dict) for key, x in item.items() if key not in _NO_OUTLINES):
        return unread("an outline of no known kind")
    if box == [0, 0, 0, 0]:
        return ONLY_ZEROS
    return NO_COORDINATES if box is not None else None


def _is_as_exported(item: dict[str, Any]) -> bool:
    """Whoever moves a box's edges leaves its area behind, and a new box has no score."""
    try:
        area = item["bbox"][2] * item["bbox"][3]
        return bool(item.get("segmentation")) or math.isclose(item["area"], area, abs_tol=0.02)
    except (KeyError, IndexError, TypeError):
        return False


def compact_annotation(item: dict[str, Any]) -> Any:
    """A hook for the JSON parser. Dropping the masks at once keeps a large file in memory."""
    if "category_id" not in item or "image_id" not in item:
        return item
    attributes = given if isinstance(given := item.get("attributes"), dict) else {}
    difficult, crowd = item.get("ignore") in (1, "1"), item.get("iscrowd") in (1, "1")
    if attributes:
        flags = flagged(Label(""), attributes)
        # CVAT writes iscrowd on every mask, since COCO has run lengths for crowds alone.
        is_mask = "occluded" in attributes and isinstance(item.get("segmentation"), dict)
        difficult, crowd = difficult or flags.difficult, (crowd and not is_mask) or flags.crowd
    return _Annotation(
        item["image_id"],
        item["category_id"],
        _shape(item, attributes),
        difficult or item.get("difficult") in (1, "1"),
        crowd,
        "occluded" in attributes,
        item.get("verified") is True,
        "score" in item and _is_as_exported(item),
    )


def _id(value: Any) -> str:
    return str(value).removesuffix(".0")


def _declared_classes(categories: list[dict[str, Any]], used: set[str]) -> list[str]:
    """In the order of their ids, without the heading that Roboflow lists as a category."""
    if all(_id(item["id"]).isdecimal() for item in categories):
        categories = sorted(categories, key=lambda item: int(_id(item["id"])))
    headings = {x.get("supercategory") for x in categories if x.get("supercategory") != x["name"]}
    return [
        str(item["name"])
        for item in categories
        if _id(item["id"]) in used or item["name"] not in headings
    ]


def _uncorrected(content: dict[str, Any]) -> set[str]:
    """The images whose boxes are still those that spdl wrote."""
    is_ours = "Model-labelled by spdl_d2" in str(content.get("info"))
    images = [x for x in content["images"] if is_ours or FINGERPRINT_KEY in x]
    by_image = defaultdict(list)
    for item in content["annotations"] if images else ():
        by_image[_id(item.image_id)].append(item)

    def is_uncorrected(image: dict[str, Any]) -> bool:
        items = by_image[_id(image["id"])]
        if FINGERPRINT_KEY not in image:  # As in a run's own files.
            return all(item.looks_exported for item in items)
        rows = ((_id(x.category_id), x.shape.values if x.shape else ()) for x in items)
        return image[FINGERPRINT_KEY] == fingerprint(rows)

    return {str(image["file_name"]) for image in images if is_uncorrected(image)}


def _is_from_cvat(path: Path, content: dict[str, Any]) -> bool:
    return (
        path.name == "instances_default.json"
        or content.get("licenses") == _CVATS_LICENSES
        or any(item.from_cvat for item in content["annotations"])
    )


def read_coco(path: Path, content: dict[str, Any], request: Request) -> Labels:
    """`content` was parsed with `compact_annotation`."""
    labels, splits = Labels(path, "coco"), {}
    verified: set[str] = set()
    group_keys = as_names(request.options.group_column)  # Such as COCO Camera Traps' "seq_id".
    with expecting(path, "COCO file", _NEEDS):
        categories = [item for item in content["categories"] if item["name"] not in (None, "")]
        names = {_id(item["id"]): str(item["name"]) for item in categories}
        files: dict[str, str] = {}
        for image in content["images"]:
            file = str(image["file_name"])
            if files.setdefault(_id(image["id"]), file) != file:
                raise ValueError(f"two images have the id {image['id']}")
            if len(labels.images) < MAX_MISSING_NAMED or request.index.may_find(file):
                labels.add(file, [])
                labels.sizes[file] = image.get("width"), image.get("height")
                labels.add_to_group(file, map(image.get, group_keys))
                splits[file] = str(image.get("split") or image.get("subset") or "")
                verified.update([file] if is_yes(image.get("verified")) else ())
        used = set()
        for item in content["annotations"]:
            if not isinstance(item, _Annotation):
                raise KeyError("an annotation's image_id or category_id")
            used.add(category := _id(item.category_id))
            name, file = names[category], files[_id(item.image_id)]
            if file in labels.images:
                labels.images[file].append(Label(name, item.shape, item.difficult, item.crowd))
                verified.update([file] if item.verified else ())
        labels.classes = _declared_classes(categories, used)
    if (unlisted := len(set(files.values())) - len(labels.images)) > 0:
        labels.notes.append(f"{path} lists {unlisted} more images that are not in the folder.")
    labels.images |= {name: [EMPTY] for name in verified if not labels.images[name]}
    labels.predicted = (_uncorrected(content) & labels.images.keys()) - verified
    if not labels.predicted and _is_from_cvat(path, content) and not is_exported(path):
        labels.mark_unseen()
    labels.keep_split(splits, request)
    _leave_out_unlabelled(labels)
    return labels


def _leave_out_unlabelled(labels: Labels) -> None:
    """Where empty images are labelled as such, one with no annotation was never looked at."""
    marks_empty = any(
        label.shape in (None, NO_COORDINATES, ONLY_ZEROS) and class_key(label.name) == "empty"
        for found in labels.images.values()
        for label in found
    )
    unlabelled = [name for name, found in labels.images.items() if not found]
    if marks_empty and unlabelled:
        labels.drop(unlabelled)
        labels.notes.append(
            f"{len(unlabelled)} image(s) have no annotation, not even 'empty', and are left out."
        )
