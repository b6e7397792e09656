"""Apple's Create ML: a list of images with their boxes, in one file or in one for each image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .documents import expecting, parse_json, read_label_text
from .labels import Label, Labels, Request
from .shapes import NO_COORDINATES, Shape
from .sidecars import name_sidecars

_KIND = "Create ML"
_IMAGE_KEYS = ("image", "imagefilename", "imageFilename", "imageFileName")


def _annotations(entry: Any) -> Any:
    return entry.get("annotations", entry.get("annotation")) if isinstance(entry, dict) else None


def is_create_ml(entries: Sequence[Any]) -> bool:
    lists = (found for found in map(_annotations, entries) if isinstance(found, list))
    return any(isinstance(item, dict) and "coordinates" in item for x in lists for item in x)


def _label(item: dict[str, Any]) -> Label:
    """x and y are the box's centre, in pixels."""
    place = item.get("coordinates")
    shape = place and Shape("cxcywh", [place[key] for key in ("x", "y", "width", "height")])
    return Label(str(item["label"] or ""), shape or NO_COORDINATES)


def read_create_ml(path: Path, entries: Sequence[Any]) -> Labels:
    labels = Labels(path, _KIND)
    with expecting(path, f"{_KIND} file"):
        for entry in entries:
            key = next((key for key in _IMAGE_KEYS if key in entry), _IMAGE_KEYS[0])
            labels.add(str(entry[key]), map(_label, _annotations(entry) or ()))
    return labels


def read_create_ml_files(folder: Path, files: Sequence[Path], request: Request) -> Labels:
    """As LabelImg saves them: each is named for its image, and is a list of one entry."""
    labels = Labels(folder, _KIND)
    for path, name in name_sidecars(folder, files, request.index).items():
        entries = parse_json(read_label_text(path), path) if request.index.find(name) else None
        if isinstance(entries, list) and len(entries) == 1 and _annotations(entries[0]) is not None:
            with expecting(path, f"{_KIND} file"):
                labels.add(name, map(_label, _annotations(entries[0])))
            labels.files.append(path)
    return labels
