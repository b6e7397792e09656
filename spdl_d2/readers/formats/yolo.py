"""YOLO: one text file per image, with the class names in data.yaml or classes.txt."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ...errors import SpdlError
from ..names import MAX_CLASSES, split_role
from .documents import read_label_text, read_yaml
from .labels import Label, Labels, Request
from .shapes import Shape
from .sidecars import name_sidecars

_NAME_FILES = ("data.yaml", "data.yml", "classes.txt", "*.names", "*.labels", "*.yaml", "*.yml")
_NOT_LABELS = ("classes", "labels", "train", "trainval", "val", "valid", "test", "license")


def label_files(folder: Path, files: Sequence[Path]) -> list[Path]:
    """The text files among `files`, which lie under `folder`, that can hold labels."""
    texts = [
        path
        for path in files
        if path.suffix.lower() == ".txt"
        and path.stem.lower() not in _NOT_LABELS
        and not path.stem.lower().startswith("readme")
        and "ImageSets" not in path.parts
    ]
    # Where there are folders called "labels", text files elsewhere are notes or logs.
    return [path for path in texts if "labels" in path.relative_to(folder).parts] or texts


def read_data_yaml(path: Path) -> dict[str, Any]:
    content = read_yaml(path)
    return content if isinstance(content, dict) else {}


def read_names(path: Path) -> dict[int, str]:
    """The class names by their number."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        lines = enumerate(read_label_text(path).splitlines())
        return {number: line.strip() for number, line in lines if line.strip()}
    names = read_data_yaml(path).get("names") or []
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        str(number).isdecimal() and isinstance(name, str) for number, name in pairs
    ):
        raise SpdlError(f"{path}: 'names' must be a list of names, or names by their number.")
    return dict(sorted((int(number), name) for number, name in pairs))


def find_names_file(folder: Path, files: Sequence[Path]) -> Path | None:
    """The nearest file of class names, from the label `files` up to two levels above `folder`."""
    folder = Path(os.path.abspath(folder))
    first = Path(os.path.abspath(files[0])) if files else folder
    below = [place for place in reversed(first.parents) if folder in place.parents]
    for place in (folder, *below, *folder.parents[:2]):
        for pattern in _NAME_FILES:
            for path in sorted(place.glob(pattern)):
                if not path.name.startswith(".") and _has_names(path, pattern):
                    return path
    return None


def _has_names(path: Path, pattern: str) -> bool:
    try:
        return bool(read_names(path))
    except SpdlError:
        if "*" in pattern:  # Some other program's YAML.
            return False
        raise


def data_root(yaml_path: Path, images: Path) -> Path:
    """The folder that `path:` names.

    Ultralytics resolves it against the working folder or its own folder of data sets, and a
    download often keeps its author's path. So the places that hold the images come first.
    """
    stated = read_data_yaml(yaml_path).get("path")
    if not stated or not isinstance(stated, str):
        return yaml_path.parent
    path, images = Path(stated.replace("\\", "/")), Path(os.path.abspath(images))
    above_images = (images, *images.parents)
    places = [
        Path(os.path.abspath(place))
        for place in (yaml_path.parent / path, path, yaml_path.parent / "datasets" / path)
    ]
    same_name = [place for place in above_images if place.name == path.name]
    holding = [place for place in places[:1] + same_name + places[1:] if place in above_images]
    if Path(os.path.abspath(yaml_path.parent)) in above_images:
        holding.append(yaml_path.parent)
    return next((place for place in (*holding, *places) if place.is_dir()), yaml_path.parent)


def images_of_split(yaml_path: Path, split: str, root: Path, images: Sequence[str]) -> list[str]:
    """Those of `images`, under `root`, that the split's folders or list files take in."""
    entries = read_data_yaml(yaml_path).get(split) or []
    base, places = data_root(yaml_path, root), set()
    for entry in [entries] if isinstance(entries, str) else entries:
        if not isinstance(entry, str):
            continue
        place = base / entry.replace("\\", "/")
        if not place.exists():  # Roboflow writes ../train/images for train/images.
            place = base / entry.removeprefix("../")
        if place.is_file():
            lines = filter(None, map(str.strip, read_label_text(place).splitlines()))
            listed = [line.replace("\\", "/") for line in lines]
            places |= {os.path.abspath(x / line) for line in listed for x in (place.parent, base)}
        else:
            places.add(os.path.abspath(place))

    def is_taken_in(name: str) -> bool:
        path = Path(os.path.abspath(root / name))
        return any(str(place) in places for place in (path, *path.parents))

    return list(filter(is_taken_in, images))


def _shape(values: list[str], has_keypoints: bool) -> Shape | None:
    """A box, perhaps with a score or keypoints after it, or else a polygon."""
    if len(values) <= 5 or has_keypoints:
        return Shape("cxcywh", values[:4], full_size=1) if values else None
    return Shape("points", values[: len(values) // 2 * 2], full_size=1)


def read_yolo(
    folder: Path, files: Sequence[Path], request: Request, names_file: Path | None = None
) -> Labels:
    """Read the label `files` under `folder`. By default the nearest `names_file` is used."""
    labels = Labels(names_file or folder, "yolo")
    named = name_sidecars(folder, files, request.index)
    names_file = names_file or find_names_file(folder, list(named))
    names = read_names(names_file) if names_file else {}
    is_yaml = names_file and names_file.suffix.lower() in (".yaml", ".yml")
    has_keypoints = bool(names_file and is_yaml and "kpt_shape" in read_data_yaml(names_file))
    highest = -1
    for path, image in named.items():
        found = []
        for line_number, line in enumerate(read_label_text(path).splitlines(), 1):
            if not (fields := line.split()):
                continue
            whole, _, fraction = fields[0].partition(".")
            is_number = whole.isdecimal() and len(whole) < 10 and not fraction.strip("0")
            if not is_number or (names and int(whole) not in names):
                raise SpdlError(
                    f"{path}, line {line_number}: '{fields[0][:40]}' is not the number of a "
                    f"class{f' in {names_file}' if names else ''}."
                )
            highest = max(highest, number := int(whole))
            found.append(Label(names.get(number, str(number)), _shape(fields[1:], has_keypoints)))
        labels.add(image, found)
        labels.files.append(path)
    if names:
        labels.classes = list(names.values())
        labels.notes.append(f"Class names come from {names_file}.")
    else:
        labels.classes = [str(number) for number in range(min(highest + 1, MAX_CLASSES))]
        labels.notes.append("No data.yaml or classes.txt was found, so classes go by number.")
    return labels


def backgrounds(images: Sequence[str], labelled: Collection[str]) -> list[str]:
    """The images with no label file that lie in the same split or images folder as one with."""

    def scope(name: str) -> PurePosixPath:
        folders = PurePosixPath(name).parents
        marked = (x for x in folders if x.name.lower() == "images" or split_role(x.name))
        return next(marked, PurePosixPath())

    scopes = set(map(scope, labelled))
    return [name for name in images if name not in labelled and scope(name) in scopes]
