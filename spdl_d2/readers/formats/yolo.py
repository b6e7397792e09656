"""YOLO: one text file per image, with the class names in data.yaml or classes.txt."""

import os
import re
from collections.abc import Collection, Sequence
from functools import cache, reduce
from pathlib import Path, PurePosixPath
from typing import Any

from ...errors import SpdlError
from ..names import MAX_CLASSES, quoted, split_role
from ..receipts import YOLO_MARK, Receipts
from .documents import read_label_text, read_yaml
from .labels import Label, Labels, Request
from .sidecars import name_sidecars
from .yolo_lines import shapes_of

_NAME_FILES = ("data.yaml", "data.yml", "classes.txt", "*.names", "*.labels", "*.yaml", "*.yml")
_NAME_LISTS = ("classes", "class_names", "label_list", "labels")
_NOT_LABELS = ("classes", "labels", "train", "trainval", "val", "valid", "test", "license")
_LINE = re.compile(r"\s*\d+(\s+[\d.e+-]+){4}")
_MODELS_NUMBERS = re.compile(rf"\d\.\d{{6}}{YOLO_MARK}( \d\.\d{{6}})+")
_CVATS_FOLDER = re.compile(r"obj_\w+_data")


def _is_something_else(path: Path) -> bool:
    """A list of images or classes, say, unless it is the labels of an image with that name."""
    if path.stem.lower() not in _NOT_LABELS and not path.stem.lower().startswith("readme"):
        return False
    text = read_label_text(path)
    return not (_LINE.match(text) if text.strip() else "labels" in path.parts)


def label_files(folder: Path, files: Sequence[Path]) -> list[Path]:
    """The text files among `files`, which lie under `folder`, that can hold labels."""
    texts = [x for x in files if x.suffix.lower() == ".txt" and "ImageSets" not in x.parts]
    texts = [path for path in texts if not _is_something_else(path)]
    # Where there are folders called "labels", text files elsewhere are notes or logs.
    return [path for path in texts if "labels" in path.relative_to(folder).parts] or texts


def read_data_yaml(path: Path) -> dict[str, Any]:
    content = read_yaml(path)
    return content if isinstance(content, dict) else {}


def read_names(path: Path) -> dict[int, str]:
    """The class names by their number."""
    if not _is_yaml(path):
        lines = enumerate(read_label_text(path).splitlines())
        return {number: line.strip() for number, line in lines if line.strip()}
    names = read_data_yaml(path).get("names") or []
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        str(number).isdecimal() and isinstance(name, str) for number, name in pairs
    ):
        raise SpdlError(f"{path}: 'names' must be a list of names, or names by their number.")
    return dict(sorted((int(number), name) for number, name in pairs))


def names_beside(folder: Path) -> dict[int, str]:
    """The class names in a folder, for labels of other formats that give only numbers."""
    files = (folder / f"{stem}.txt" for stem in _NAME_LISTS)
    return next((read_names(path) for path in files if path.is_file()), {})


def _names_file_in(folder: Path) -> Path | None:
    for pattern in _NAME_FILES:
        for path in sorted(folder.glob(pattern)):
            if not path.name.startswith(".") and _has_names(path, pattern):
                return path
    return None


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _nearer_names(outer: Path | None, inner: Path | None) -> Path | None:
    """The file nearer to the labels counts, but a data.yaml may rename a classes.txt's classes."""
    if not (outer and inner and _is_yaml(outer) and not _is_yaml(inner)):
        return inner or outer
    numbers = {name: number for number, name in read_names(outer).items()}
    if any(numbers.get(name, number) != number for number, name in read_names(inner).items()):
        raise SpdlError(
            f"{outer} and {inner} number the classes differently. Remove the wrong one."
        )
    return outer


def find_names_files(
    folder: Path, files: Sequence[Path], named: Path | None = None
) -> dict[Path, Path | None]:
    """For the folder of each of the label `files`, the file of its class names.

    It is looked for from there up to two levels above `folder`. A data.yaml that the user `named`
    stands for all that is in `folder` itself and above it.
    """
    folder, look_in = Path(os.path.abspath(folder)), cache(_names_file_in)
    top = named or next(filter(None, map(look_in, (folder, *folder.parents[:2]))), None)
    found = {}
    for home in sorted({path.parent for path in files}):
        place = Path(os.path.abspath(home))
        below = [x for x in reversed((place, *place.parents)) if folder in x.parents]
        found[home] = reduce(_nearer_names, map(look_in, below), top)
    known = sorted(set(filter(None, found.values())))
    if known and (lacking := [home for home, path in found.items() if not path]):
        if any(read_names(path) != read_names(known[0]) for path in known):
            raise SpdlError(
                f"{lacking[0]} has no classes.txt, and those of the other folders differ. Copy "
                "the right one there."
            )
        found |= dict.fromkeys(lacking, known[0])
    return found


def _has_names(path: Path, pattern: str) -> bool:
    try:
        names = read_names(path).values()
        return bool(names) and not all(map(_LINE.match, names))  # An image may be called "classes".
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


def _read_lines(
    path: Path, names: dict[int, str], names_file: Path | None
) -> list[tuple[int, list[str]]]:
    """The number of each line's class, and the values after it."""
    lines = []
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
        lines.append((int(whole), fields[1:]))
    return lines


def _uncorrected(lines: dict[Path, list[tuple[int, list[str]]]]) -> list[Path]:
    """The files with a model's boxes. An empty one can bear no mark, so it goes with the others."""
    marked = {
        path
        for path, found in lines.items()
        if found and all(_MODELS_NUMBERS.fullmatch(" ".join(values)) for _, values in found)
    }
    receipts = Receipts()
    return [
        path
        for path, found in lines.items()
        if receipts.is_uncorrected(path, found, path in marked if found else bool(marked))
    ]


def read_yolo(
    folder: Path, files: Sequence[Path], request: Request, data_yaml: Path | None = None
) -> Labels:
    """Read the label `files` under `folder`, each with the class names that are nearest to it."""
    labels = Labels(data_yaml or folder, "yolo")
    named = name_sidecars(folder, files, request.index)
    groups: dict[Path | None, list[Path]] = {}
    names_files = find_names_files(folder, list(named), data_yaml)
    for path in named:
        groups.setdefault(names_files[path.parent], []).append(path)
    for names_file, paths in groups.items():
        names = read_names(names_file) if names_file else {}
        settings = read_data_yaml(names_file) if names_file and _is_yaml(names_file) else {}
        lines = {path: _read_lines(path, names, names_file) for path in paths}
        values = [values for found in lines.values() for _, values in found]
        shapes = iter(shapes_of(values, settings, labels.source, request.for_boxes))
        for path, found in lines.items():
            labels.add(named[path], [Label(names.get(x, str(x)), next(shapes)) for x, _ in found])
            if not found and any(map(_CVATS_FOLDER.fullmatch, path.absolute().parts)):
                labels.unseen.add(named[path])
        labels.files += paths
        labels.predicted |= {named[x] for x in _uncorrected(lines)} if request.for_boxes else set()
        highest = max((number for found in lines.values() for number, _ in found), default=-1)
        labels.classes += names.values() or map(str, range(min(highest + 1, MAX_CLASSES)))
    if used := [str(path) for path in groups if path]:
        labels.notes.append(f"Class names come from {quoted(used, 3) if used[1:] else used[0]}.")
    else:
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
