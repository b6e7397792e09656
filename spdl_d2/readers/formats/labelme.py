"""LabelMe: one JSON file per image, with flags for the image and labelled shapes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .documents import expecting, parse_json, read_label_text
from .labels import Label, Labels, Request
from .shapes import Shape
from .sidecars import name_sidecars

_IGNORE = "__ignore__"
# The two points of a rectangle or mask are opposite corners, in the order of drawing.
_FORMS = {"rectangle": "points", "polygon": "points", "mask": "points", "circle": "circle"}


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content and "images" not in content


def _label(shape: dict[str, Any]) -> Label:
    form = _FORMS.get(shape.get("shape_type") or "polygon")
    values = [value for point in shape.get("points", ()) for value in point]
    return Label(str(shape["label"]), Shape(form, values) if form and values else None)


def read_labelme(folder: Path, files: Sequence[Path], request: Request) -> Labels:
    labels, ignored = Labels(folder, "labelme"), 0
    for path, name in name_sidecars(folder, files, request.index).items():
        content = parse_json(read_label_text(path), path)
        if not is_labelme(content):
            continue
        labels.files.append(path)
        with expecting(path, "LabelMe file"):
            flags = [flag for flag, is_set in (content.get("flags") or {}).items() if is_set]
            if _IGNORE in flags:
                ignored += 1
                continue
            shapes = [_label(x) for x in content["shapes"] if x["label"] != _IGNORE]
            if not request.index.find(name):
                name = str(content.get("imagePath") or name)
        labels.add(name, [*map(Label, flags), *shapes])
        labels.sizes[name] = content.get("imageWidth"), content.get("imageHeight")
    if ignored:
        labels.notes.append(f"{ignored} image(s) are flagged {_IGNORE}, and are left out.")
    return labels
