"""Label Studio's exports: JSON, and the flat JSON-MIN, CSV and TSV."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any

from ...errors import SpdlError
from ..names import quoted
from . import headings
from .documents import expecting
from .labels import Label, Labels, Request
from .options import as_names
from .rows import looks_like_image
from .shapes import NO_COORDINATES, POINT, Shape, unread

_KIND = "Label Studio export"
ORIGINAL_NAME = "original_name"  # In the data of a task whose image spdl exported under another.
# What the flat forms add to a task's data and its fields.
_OWN_COLUMNS = {
    *("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement"),
    *("history", "was_cancelled"),
}


@dataclass
class _Task:
    """One annotation of one image. `fields` has the labels under each control's name."""

    data: dict[str, Any]
    fields: dict[str, list[Label]]


def _shape(value: dict[str, Any]) -> Shape | None:
    """Coordinates are per cent of the image. None for a choice about the whole image."""
    if "points" in value:
        return Shape("points", [number for point in value["points"] for number in point], 100)
    for form, size in (("hinged", ("width", "height")), ("ellipse", ("radiusX", "radiusY"))):
        if all(key in value for key in ("x", "y", *size)):
            numbers = [value[key] for key in ("x", "y", *size)]
            return Shape(form, numbers, 100, value.get("rotation", 0))
    if "x" in value:
        return POINT
    if "rle" in value or "imageDataURL" in value:
        return unread("a brush mask")
    is_region = any(str(key).endswith("labels") for key in value)
    return NO_COORDINATES if is_region else None


def labels_of_value(value: dict[str, Any]) -> list[Label] | None:
    """The labels in the `value` of a result; None if it is not of a kind that has any."""
    for key, names in value.items():
        if not isinstance(names, list):
            continue
        if key == "taxonomy":  # Each is a path from the root to the chosen class.
            return [Label(str(path[-1]), _shape(value)) for path in names]
        if key == "choices" or (str(key).endswith("labels") and "bbox" not in value):
            shape = _shape(value)  # A region that was given no class is an object all the same.
            return [Label(str(name), shape) for name in names or ([""] if shape else [])]
    return None


def is_full_export(items: Sequence[Any]) -> bool:
    first = items[0] if items else None
    return (
        isinstance(first, dict)
        and isinstance(first.get("data"), dict)
        and not first.keys().isdisjoint(("annotations", "completions", "predictions"))
    )


def is_flat_export(columns: Collection[str]) -> bool:
    return sum(name in columns for name in ("annotation_id", "annotator", "lead_time")) >= 2


def _region(result: dict[str, Any]) -> str:
    """The same for all results about one region. Converters often write no id."""
    return result.get("id") or repr(_shape(result.get("value", {})))


def _fields(results: Sequence[dict[str, Any]]) -> dict[str, list[Label]]:
    """A choice about a region that has a class of its own is an attribute, and is left out.

    So is a key point that belongs to another region.
    """
    found = [(result, labels_of_value(result.get("value", {}))) for result in results]
    with_class = {_region(result) for result, labels in found if labels}
    regions = {
        _region(x) for x, labels in found if labels and str(x.get("type")).endswith("labels")
    }
    fields: dict[str, list[Label]] = defaultdict(list)
    for result, labels in found:
        kind, shape = str(result.get("type")), _shape(result.get("value", {}))
        if shape and not kind.endswith("labels") and _region(result) in regions:
            continue
        if shape == POINT and result.get("parentID") in regions:
            continue
        if labels is None and shape and _region(result) not in with_class:
            labels = [Label("", shape)]
        if labels is not None:
            fields[result.get("from_name", kind)] += labels
    return fields


def _choose_image_key(path: Path, tasks: Sequence[_Task], request: Request) -> str:
    keys = list(dict.fromkeys(key for task in tasks for key in task.data))
    if chosen := request.options.image_column:
        if chosen not in keys:
            raise SpdlError(f"{path} has no field '{chosen}'. Its fields: {quoted(keys, 30)}.")
        return chosen
    keys = [key for key in keys if key != ORIGINAL_NAME]
    files = [key for key in keys if any(looks_like_image(str(x.data.get(key))) for x in tasks)]
    found = [key for key in files if any(request.index.find(str(x.data.get(key))) for x in tasks)]
    if not files:
        raise SpdlError(f"{path}: none of {quoted(keys)} names an image. See --image-column.")
    return "image" if "image" in found else (found or files)[0]


def _choose_fields(
    path: Path, tasks: Sequence[_Task], names: list[str], request: Request
) -> list[str]:
    """The one field that holds the classes, or all fields of regions."""
    options = request.options
    if chosen := as_names(options.tag_column):
        if absent := [name for name in chosen if name not in names]:
            raise SpdlError(f"{path} has no field {quoted(absent)}. It has {quoted(names, 30)}.")
        return chosen
    names = [name for name in names if name not in as_names(options.ignore_columns)]
    regions = [x for x in names if any(y.shape for task in tasks for y in task.fields.get(x, ()))]
    if request.for_boxes and regions:  # Also the choices of a class that may lack its box.
        held = {x: {y.name for task in tasks for y in task.fields.get(x, ())} for x in names}
        classes = set().union(*(held[name] for name in regions))
        return [x for x in names if x in regions or not classes.isdisjoint(held[x])]
    likely = [
        name
        for name in names
        if name in regions
        or headings.suggests_tags(name)
        or not headings.mentions_bookkeeping(name)
    ] or names
    if len(likely) > 1 and likely != regions:
        raise SpdlError(
            f"{path} has several fields that could hold the tags: {quoted(likely)}. Pass "
            f"--tag-column {quote(likely[0])} for one, or --tag-column {quote(','.join(likely))} "
            "for all."
        )
    return likely


def _image_of(task: _Task, key: str, request: Request) -> str:
    address, original = str(task.data[key]), task.data.get(ORIGINAL_NAME)
    return str(original) if original and not request.index.find(address) else address


def _split_of(task: _Task) -> str:
    keys = (key for key in task.data if headings.fits(key, headings.SPLIT_HEADING))
    return next((str(task.data[key] or "") for key in keys), "")


def _read_tasks(path: Path, tasks: Sequence[_Task], notes: list[str], request: Request) -> Labels:
    """Of an image's several annotations, the last in `tasks` counts."""
    if not tasks:
        raise SpdlError(f"{path} has no submitted annotations.")
    labels, key = Labels(path, "label studio"), _choose_image_key(path, tasks, request)
    names = dict.fromkeys(name for task in tasks for name, found in task.fields.items() if found)
    names.pop(key, None)
    used = _choose_fields(path, tasks, list(names), request)
    splits = {}
    for task in tasks:
        found = [label for name in used for label in task.fields.get(name, ())]
        image = _image_of(task, key, request)
        labels.images[image], splits[image] = found, _split_of(task)
    unused = [name for name in names if name not in used]
    labels.notes = [
        f"Fields used: '{key}' (images); {quoted(used) or 'none'} (labels)."
        + (f" Not used: {quoted(unused, 30)}." if unused else ""),
        *notes,
    ]
    if repeats := len(tasks) - len(labels.images):
        labels.notes.append(
            f"{repeats} further annotation(s) of the same images are not used: the one marked as "
            "ground truth counts, or else the latest."
        )
    labels.keep_split(splits, request)
    return labels


def _note_on_unannotated(count: int) -> list[str]:
    return [f"{count} task(s) were skipped or never submitted, and are left out."] if count else []


def _age(annotation: dict[str, Any]) -> tuple[bool, str]:
    time = annotation.get("updated_at") or annotation.get("created_at") or ""
    return bool(annotation.get("ground_truth")), str(time)


def read_full_export(path: Path, items: Sequence[Any], request: Request) -> Labels:
    with expecting(path, _KIND):
        submitted = [
            [
                annotation
                for annotation in item.get("annotations") or item.get("completions") or ()
                if not (annotation.get("was_cancelled") or annotation.get("skipped"))
            ]
            for item in items
        ]
        if is_annotated := any(submitted):
            notes = _note_on_unannotated(submitted.count([]))
        else:
            submitted = [item.get("predictions") or [] for item in items]
            notes = ["No task has an annotation, so the model's predictions are read instead."]
        tasks = [
            _Task(item["data"], _fields(annotation["result"]))
            for item, annotations in zip(items, submitted, strict=True)
            for annotation in sorted(annotations, key=_age)
        ]
        labels = _read_tasks(path, tasks, notes, request)
    labels.predicted = set() if is_annotated else set(labels.images)
    return labels


def _flat_labels(value: Any) -> list[Label]:
    """A lone choice is plain text. Anything else is JSON, which a CSV cell holds as text."""
    if isinstance(value, str) and value.startswith(('{"', '["', "[{", "[]")):
        value = json.loads(value)
    if isinstance(value, list):
        return [label for item in value for label in _flat_labels(item)]
    if isinstance(value, dict):
        return labels_of_value(value) or ([Label("", shape)] if (shape := _shape(value)) else [])
    return [] if value in (None, "") else [Label(str(value))]


def _without_bare_twins(fields: dict[str, list[Label]]) -> dict[str, list[Label]]:
    """Where one control draws a region and another names it, it is in both of their fields."""
    named = [x.shape for found in fields.values() for x in found if x.name]
    return {
        key: [x for x in found if x.name or x.shape not in named] for key, found in fields.items()
    }


def read_flat_export(path: Path, rows: Iterable[dict[str, Any]], request: Request) -> Labels:
    tasks, unannotated = [], 0
    with expecting(path, _KIND):
        for row in sorted(rows, key=_age):
            is_submitted = any(row.get(x) not in (None, "") for x in ("annotation_id", "annotator"))
            if not is_submitted or row.get("was_cancelled") in (True, "True"):
                unannotated += 1
                continue
            data = {key: value for key, value in row.items() if key not in _OWN_COLUMNS}
            fields = {
                key: _flat_labels(value)
                for key, value in data.items()
                if not looks_like_image(str(value))
            }
            tasks.append(_Task(data, _without_bare_twins(fields)))
        return _read_tasks(path, tasks, _note_on_unannotated(unannotated), request)
