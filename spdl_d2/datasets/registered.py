"""Detectron2's registered data sets: their tags for training, and their boxes for scoring."""

import contextlib
import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import register_coco_instances
from detectron2.structures import BoxMode

from ..errors import SpdlError
from ..readers.box_checks import BoxChecks
from ..readers.formats.labels import Label
from ..readers.formats.shapes import Shape
from ..readers.ground_truth import GroundTruth, ground_truth_of
from ..readers.images import UnreadableImage, displayed_size
from ..readers.names import class_key, image_id, quoted
from ..structures.records import ImageRecord, TaggedSet
from ..utils.files import file_digest
from ..utils.threads import map_threads
from .voc import has_voc_layout, load_voc_labels, load_voc_tags

Item = TypeVar("Item")
Entry = dict[str, Any]  # Detectron2's dataset dict.
_FORMS = {BoxMode.XYXY_ABS: "xyxy", BoxMode.XYWH_ABS: "xywh", BoxMode.XYWHA_ABS: "cxcywh"}


def register_coco_file(name: str, file: str, images: str) -> None:
    """Register a user's COCO file, whose file names are relative to the folder `images`."""
    if name in DatasetCatalog:
        raise SpdlError(f"There is a data set '{name}' already. Give {file} another name.")
    if not os.path.isfile(file) or not os.path.isdir(images):
        raise SpdlError(f"The set '{name}' needs a file and a folder, not {file} and {images}.")
    register_coco_instances(name, {}, file, images)


def _load(name: str) -> list[Entry]:
    if name not in DatasetCatalog:
        raise SpdlError(f"No data set '{name}' is registered. Check the config's DATASETS.")
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints its progress.
            return load_voc_tags(name) if has_voc_layout(name) else DatasetCatalog.get(name)
    except FileNotFoundError as error:
        raise SpdlError(
            f"The data set '{name}' is missing: there is no {error.filename}. Point "
            "DETECTRON2_DATASETS at the folder that holds it; datasets/README.md shows the "
            "layout, and `python datasets/download_voc.py` fetches VOC."
        ) from error
    except (AssertionError, KeyError, TypeError, ValueError, RecursionError) as error:
        if not (file := MetadataCatalog.get(name).get("json_file")):
            raise  # The user's own function failed, and its traceback is what they need.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise SpdlError(f"Detectron2 cannot load {file} as the set '{name}': {cause}") from error


def registered_dicts(name: str) -> list[Entry]:
    """The set's dicts, each with an `image_id`, and a `name` relative to their common folder."""
    entries = _load(name)
    if any("file_name" not in entry for entry in entries):
        raise SpdlError(f"Every record of the data set '{name}' needs a 'file_name'.")
    paths = [os.path.abspath(x["file_name"]) for x in entries]
    common = os.path.commonpath([os.path.dirname(path) for path in paths]) if paths else ""
    stems = Counter(Path(path).stem for path in paths)
    completed = []
    for entry, path in zip(entries, paths, strict=True):
        relative, stem = Path(path).relative_to(common).as_posix(), Path(path).stem
        default_id = stem if stems[stem] == 1 else relative
        completed.append({"name": relative, "image_id": default_id, **entry})
    return completed


def _tags(entry: Entry) -> list[int]:
    annotated = (item["category_id"] for item in entry.get("annotations", ()))
    return sorted({int(tag) for tag in entry.get("tags", annotated)})


def _tags_only(named_entry: tuple[str, Entry]) -> ImageRecord:
    dataset, entry = named_entry
    path = entry["file_name"]
    try:
        width, height = displayed_size(path)
    except UnreadableImage as error:
        raise SpdlError(f"{error} Restore it, or take it out of the data set.") from error
    return ImageRecord(
        dataset=dataset,
        file_name=str(Path(path).absolute()),
        name=entry["name"],
        image_id=entry["image_id"],
        width=width,
        height=height,
        digest=file_digest(path),
        tags=_tags(entry),
    )


def _make_names_unique(entries: Sequence[tuple[str, Entry]]) -> None:
    """Where sets share a name, each set gets a folder; where one lists a file twice, each id."""
    if len({x["name"] for _, x in entries}) < len({(name, x["name"]) for name, x in entries}):
        for dataset, entry in entries:
            entry["name"] = f"{dataset}/{entry['name']}"
    uses = Counter(entry["name"] for _, entry in entries)
    for _, entry in entries:
        if uses[name := entry["name"]] > 1:
            stem = image_id(name)
            entry["name"] = f"{stem}_{Path(str(entry['image_id'])).name}{name.removeprefix(stem)}"


def fixed_subset(items: Sequence[Item], limit: int) -> list[Item]:
    """A random `limit` of them in their order, the same every time. 0 keeps all."""
    chosen = np.random.RandomState(0).permutation(len(items))[: limit or None]
    return [items[index] for index in sorted(chosen)]


def load_tagged_set(names: tuple[str, ...], limit: int = 0) -> TaggedSet:
    """Join registered data sets. A `limit` keeps a fixed random subset of that many images."""
    entries = [(name, entry) for name in names for entry in registered_dicts(name)]
    classes = [MetadataCatalog.get(name).get("thing_classes") for name in names]
    if not entries or not classes[0] or any(other != classes[0] for other in classes):
        raise SpdlError(f"The data sets {names} need images, and one list of thing_classes.")
    _make_names_unique(entries)
    entries = fixed_subset(entries, limit)
    return TaggedSet(list(classes[0]), list(map_threads(_tags_only, entries, "Reading images")))


def _object(item: dict[str, Any]) -> tuple[int, Label]:
    mode, values = BoxMode(item["bbox_mode"]), list(item["bbox"])
    if mode == BoxMode.XYWHA_ABS:
        shape = Shape(_FORMS[mode], values[:4], rotation=values[4])
    else:
        shape = Shape(_FORMS[mode], values)
    label = Label("", shape, bool(item.get("difficult")), bool(item.get("iscrowd")))
    return int(item["category_id"]), label


def _objects_by_id(name: str, classes: Sequence[str]) -> dict[str, list[tuple[int, Label]]]:
    """For each image's id, the class and the label of each of its objects."""
    if has_voc_layout(name):
        ids = {class_key(text): number for number, text in enumerate(classes)}
        return {
            key: [(ids[class_key(x.name)], x) for x in labels if class_key(x.name) in ids]
            for key, labels in load_voc_labels(name).items()
        }
    objects = {}
    for entry in registered_dicts(name):
        try:
            boxed = [item for item in entry.get("annotations", ()) if "bbox" in item]
            objects[str(entry["image_id"])] = list(map(_object, boxed))
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise SpdlError(
                f"The data set '{name}': each box of '{entry['name']}' needs a bbox, an absolute "
                f"bbox_mode and a category_id ({error})."
            ) from error
    return objects


def load_ground_truth(
    names: Sequence[str], records: Sequence[ImageRecord], classes: Sequence[str]
) -> list[GroundTruth]:
    """The ground truth of `records`, which come from the registered sets `names`."""
    objects = {name: _objects_by_id(name, classes) for name in names}
    ground_truth = []
    for record in records:
        dataset = record.dataset or names[0]
        found = objects.get(dataset, {}).get(str(record.image_id), [])
        ground_truth.append(ground_truth_of(found, record, BoxChecks(dataset)))
    return ground_truth


def check_registered_set(name: str) -> list[str]:
    """Find now what would otherwise stop a run when it first scores the set.

    Returns:
        A note for each kind of box that is mended or left out.

    Raises:
        SpdlError: if the set cannot be used.
    """
    entries, classes = registered_dicts(name), MetadataCatalog.get(name).get("thing_classes")
    if not entries or not classes:
        raise SpdlError(f"The data set '{name}' needs images, and a list of thing_classes.")
    ids = Counter(str(entry["image_id"]) for entry in entries)
    if shared := [key for key, count in ids.items() if count > 1]:
        raise SpdlError(f"Images of the data set '{name}' share an image_id: {quoted(shared)}.")
    checks, objects = BoxChecks(f"The data set '{name}'"), _objects_by_id(name, classes)
    for entry in entries:
        found = objects[str(entry["image_id"])]
        try:
            numbers = {*_tags(entry), *(number for number, _ in found)}
        except (KeyError, TypeError, ValueError) as error:
            raise SpdlError(
                f"The data set '{name}': '{entry['name']}' needs class numbers as its tags or "
                f"category_ids ({error})."
            ) from error
        if unknown := sorted(numbers - set(range(len(classes)))):
            raise SpdlError(
                f"The data set '{name}': '{entry['name']}' has the class {unknown[0]}, but the "
                f"{len(classes)} thing_classes are numbered from 0 to {len(classes) - 1}."
            )
        for _, label in found:
            checks.box(label, entry["name"], width=1, height=1)  # Its shapes are in pixels.
    return checks.notes()
