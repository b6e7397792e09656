"""LabelMe: one JSON file per image, with flags for the image and labelled shapes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .documents import expecting, parse_json, read_label_text
from .labels import Label, Labels, Request, flagged, join_groups
from .shapes import LINE, NO_COORDINATES, POINT, Shape, unread
from .sidecars import name_sidecars

_IGNORE, _BACKGROUND = "__ignore__", "_background_"
# The two points of a rectangle or mask are opposite corners, in the order of drawing. A turned
# rectangle gives all four; X-AnyLabeling calls it "rotation".
_OUTLINES = ("rectangle", "polygon", "mask", "oriented_rectangle", "rotation", "quadrilateral")
_FORMS = {**dict.fromkeys(_OUTLINES, "points"), "circle": "circle"}
_WITHOUT_BOX = {"point": POINT, "points": POINT, "line": LINE, "linestrip": LINE}


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content and "images" not in content


def _shape(item: dict[str, Any]) -> Shape:
    kind = item.get("shape_type") or "polygon"
    if kind not in _FORMS:
        return _WITHOUT_BOX.get(kind, unread(f"a shape of the kind '{kind}'"))
    values = [value for point in item.get("points", ()) for value in point]
    return Shape(_FORMS[kind], values) if values else NO_COORDINATES


def _member(item: dict[str, Any]) -> tuple[Any, Label]:
    if item["label"] == _IGNORE:
        return None, Label("", unread(f"a region called {_IGNORE}"))
    label = Label(str(item["label"] or ""), _shape(item))
    attributes = {"difficult": item.get("difficult"), **(item.get("flags") or {})}
    return item.get("group_id"), flagged(label, attributes)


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
            shapes = join_groups(_member(x) for x in content["shapes"] if x["label"] != _BACKGROUND)
            if not request.index.find(name):
                name = str(content.get("imagePath") or name)
        labels.add(name, [*map(Label, flags), *shapes])
        labels.sizes[name] = content.get("imageWidth"), content.get("imageHeight")
    if ignored:
        labels.notes.append(f"{ignored} image(s) are flagged {_IGNORE}, and are left out.")
    return labels
