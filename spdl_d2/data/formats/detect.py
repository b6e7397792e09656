"""Choosing the reader for a file or folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...errors import SpdlError
from ...utils.files import read_json
from .coco import read_coco
from .cvat import read_cvat
from .folders import read_folders
from .labels import Labels
from .rows import read_delimited, read_json_lines, rows_of_objects
from .table import TableOptions, read_table
from .voc import read_voc, xml_files
from .yolo import find_names, label_files, read_yolo

_USUAL_FILES = (
    *("tags.csv", "tags.tsv", "labels.csv", "metadata.csv", "metadata.jsonl", "_classes.csv"),
    *("annotations.json", "_annotations.coco.json", "instances.json", "annotations.xml"),
)


def read_labels(source: Path, options: TableOptions) -> Labels:
    suffix = source.suffix.lower()
    if source.is_dir():
        if (source / "annotations.json").is_file():
            return read_labels(source / "annotations.json", options)
        if xml_files(source):
            return read_voc(source)
        if label_files(source):
            return read_yolo(source)
        raise SpdlError(f"{source} holds neither VOC's XML files nor YOLO's text files.")
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise SpdlError(f'{source} is a spreadsheet. Save it as "CSV UTF-8" and give that file.')
    if suffix == ".xml":
        return read_cvat(source)
    if suffix in (".yaml", ".yml"):
        return read_yolo(source)
    if suffix == ".json":
        content = read_json(source)
        if not isinstance(content, list):
            return read_coco(source, content)
        rows = rows_of_objects(source, list(enumerate(content, 1)))
    elif suffix in (".jsonl", ".ndjson"):
        rows = read_json_lines(source)
    else:
        rows = read_delimited(source, options.names_images)
    return read_table(source, rows, options)


def discover_labels(root: Path, images: Sequence[str], options: TableOptions) -> Labels:
    """The labels that lie with the images, or else the names of their folders."""
    for name in _USUAL_FILES:
        if (root / name).is_file():
            return read_labels(root / name, options)
    here = Path(os.path.abspath(root))
    stems = {Path(name).stem for name in images}
    if any(path.stem in stems for path in xml_files(root)):
        return read_voc(root)
    if any(path.stem in stems for path in label_files(root)) and (
        find_names(root) or (root / "labels").is_dir()
    ):
        return read_yolo(root)
    beside = {
        "JPEGImages": here.parent / "Annotations",
        "images": here.parent / "labels",
    }.get(here.name)
    if here.parent.name == "images":
        beside = here.parent.parent / "labels" / here.name
    if beside and beside.is_dir():
        return read_labels(beside, options)
    return read_folders(root, images)
