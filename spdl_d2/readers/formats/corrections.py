"""The corrections.json in which `spdl review` keeps the images that a person has boxed."""

from pathlib import Path
from typing import Any

from .documents import expecting
from .labels import EMPTY, Label, Labels
from .shapes import Shape


def is_corrections(content: dict[str, Any]) -> bool:
    return isinstance(content.get("classes"), list) and isinstance(content.get("images"), dict)


def read_corrections(path: Path, content: dict[str, Any]) -> Labels:
    labels = Labels(path, "corrections", classes=list(map(str, content["classes"])))
    names = dict(enumerate(labels.classes))
    with expecting(path, "file of corrections"):
        for name, entry in content["images"].items():
            found = [
                Label(names[x["label"]], Shape("xyxy", list(x["box"])), bool(x.get("ignore")))
                for x in entry["boxes"]
            ]
            labels.add(name, found or [EMPTY])
            labels.sizes[name] = entry["width"], entry["height"]
    return labels
