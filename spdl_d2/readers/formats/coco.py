"""COCO's JSON, and COCO Camera Traps, whose annotations need no box."""

from pathlib import Path
from typing import Any, NamedTuple

from ..names import class_key
from .documents import expecting
from .labels import MAX_MISSING_NAMED, Label, Labels, Request
from .shapes import Shape

_NEEDS = "It needs 'images', 'categories', and 'annotations' that refer to them."


class _Annotation(NamedTuple):
    image_id: Any
    category_id: Any
    form: str
    values: Any
    crowd: bool


def compact_annotation(item: dict[str, Any]) -> Any:
    """A hook for the JSON parser. Dropping the masks at once keeps a large file in memory."""
    if "category_id" not in item or "image_id" not in item:
        return item
    form, values = "xywh", item.get("bbox")
    if not values and item.get("bbox_relative"):  # COCO Camera Traps
        form, values = "relative", item["bbox_relative"]
    elif not values and isinstance(polygons := item.get("segmentation"), list):
        form, values = "points", [x for part in polygons if isinstance(part, list) for x in part]
    crowd = item.get("iscrowd") in (1, "1")
    return _Annotation(item["image_id"], item["category_id"], form, values, crowd)


def _shape(annotation: _Annotation) -> Shape | None:
    if not annotation.values or not isinstance(annotation.values, list):
        return None
    if annotation.form == "relative":
        return Shape("xywh", annotation.values, full_size=1)
    return Shape(annotation.form, annotation.values)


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


def read_coco(path: Path, content: dict[str, Any], request: Request) -> Labels:
    """`content` was parsed with `compact_annotation`."""
    labels = Labels(path, "coco")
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
        used = set()
        for item in content["annotations"]:
            if not isinstance(item, _Annotation):
                raise KeyError("an annotation's image_id or category_id")
            used.add(category := _id(item.category_id))
            name, file = names[category], files[_id(item.image_id)]
            if file in labels.images:
                labels.images[file].append(Label(name, _shape(item), crowd=item.crowd))
        labels.classes = _declared_classes(categories, used)
    if (unlisted := len(set(files.values())) - len(labels.images)) > 0:
        labels.notes.append(f"{path} lists {unlisted} more images that are not in the folder.")
    _leave_out_unlabelled(labels)
    return labels


def _leave_out_unlabelled(labels: Labels) -> None:
    """Where empty images are labelled as such, one with no annotation was never looked at."""
    marks_empty = any(
        label.shape is None and class_key(label.name) == "empty"
        for found in labels.images.values()
        for label in found
    )
    unlabelled = [name for name, found in labels.images.items() if not found]
    if marks_empty and unlabelled:
        for name in unlabelled:
            del labels.images[name]
        labels.notes.append(
            f"{len(unlabelled)} image(s) have no annotation, not even 'empty', and are left out."
        )
