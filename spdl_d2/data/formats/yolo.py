"""YOLO: one text file per image, with the class names in data.yaml or classes.txt."""

import os
from pathlib import Path

import yaml

from ...errors import SpdlError
from ...utils.files import read_text
from .labels import Label, Labels

_NAME_FILES = ("data.yaml", "data.yml", "classes.txt", "*.names", "*.yaml")
_NOT_LABELS = ("classes", "train", "val", "valid", "test", "license")


def label_files(folder: Path) -> list[Path]:
    files = [
        path
        for path in sorted(folder.rglob("[!.]*.[tT][xX][tT]"))
        if path.stem.lower() not in _NOT_LABELS and not path.stem.lower().startswith("readme")
    ]
    # Where there are folders called "labels", text files elsewhere are notes or logs.
    return [path for path in files if "labels" in path.relative_to(folder).parts] or files


def _read_names(path: Path) -> dict[int, str]:
    if path.suffix in (".txt", ".names"):
        return dict(enumerate(read_text(path).splitlines()))
    try:
        # BaseLoader keeps a class called "no" or "007" as text.
        content = yaml.load(read_text(path), yaml.BaseLoader)
        names = content.get("names", {}) if isinstance(content, dict) else {}
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(index): str(name) for index, name in pairs}
    except (yaml.YAMLError, ValueError) as error:
        raise SpdlError(f"Cannot read the class names in {path}: {error}") from error


def find_names(folder: Path) -> dict[int, str]:
    folder = Path(os.path.abspath(folder))
    for place in (folder, folder / "labels", folder.parent, folder.parent.parent):
        for pattern in _NAME_FILES:
            for path in sorted(place.glob(pattern)):
                if names := _read_names(path):
                    return names
    return {}


def read_yolo(source: Path) -> Labels:
    """`source` is a folder of label files, a folder above it, or the set's data.yaml."""
    folder = source if source.is_dir() else source.parent
    names = find_names(folder) if source.is_dir() else _read_names(source)
    labels = Labels(source, "yolo")
    if not names:
        labels.notes.append("No data.yaml or classes.txt was found, so classes go by number.")
    for path in label_files(folder):
        found = []
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if not (fields := line.split()):
                continue
            index = fields[0].removesuffix(".0")
            if not index.isdecimal() or (names and int(index) not in names):
                raise SpdlError(
                    f"{path}, line {number}: '{fields[0]}' is not the number of a listed class."
                )
            found.append(Label(names.get(int(index), index), fields[1:]))
        parts = path.relative_to(folder).with_suffix("").parts
        labels.add("/".join(part for part in parts if part != "labels"), found)
    return labels
