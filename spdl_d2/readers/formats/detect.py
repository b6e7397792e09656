"""Choosing the reader for a file, or for a folder with one file per image, by its structure."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import SpdlError
from ..listing import is_exported, list_folder
from ..names import quoted
from ..receipts import Receipts
from . import camtrap_dp, label_studio, model_tags, via, yolo, zooniverse
from .coco import compact_annotation, read_coco
from .corrections import is_corrections, read_corrections
from .create_ml import is_create_ml, read_create_ml, read_create_ml_files
from .cvat import is_datumaro, read_cvat, read_datumaro
from .documents import parse_json, read_label_text
from .labelme import is_labelme, read_labelme
from .labels import Labels, Request
from .megadetector import is_megadetector, read_megadetector
from .numbered_lists import is_fiftyone, is_numbered_list, read_fiftyone, read_numbered_list
from .options import TagOptions
from .rows import Table, looks_like_image, read_delimited, read_json_lines, table_of_objects
from .speciesnet import is_speciesnet, read_speciesnet
from .table import read_table
from .voc import read_voc
from .voc_lists import is_class_list, read_class_lists
from .workbook import read_workbook

YAML_SUFFIXES = (".yaml", ".yml")
FILE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".xml")
_ADVICE_BY_SUFFIX = {
    **dict.fromkeys(
        (".xls", ".xlsb", ".ods", ".numbers", ".parquet"),
        'is a table in a form that is not read. Save it as .xlsx or as "CSV UTF-8".',
    ),
    **dict.fromkeys(
        (".zip", ".gz", ".tar", ".tgz", ".7z", ".rar"), "is an archive. Unpack it first."
    ),
}
_CAMTRAP_HEADER = TagOptions(image_column="observationType")


def _read_any_table(table: Table, request: Request) -> Labels:
    beside = table.path.with_name
    if label_studio.is_flat_export(table.header):
        return label_studio.read_flat_export(table.path, table.records(), request)
    if model_tags.is_tag_table(table):
        return model_tags.read_tag_table(table, request)
    if zooniverse.is_classifications(table.header):
        return zooniverse.read_classifications(table, request)
    if via.is_via_table(table.header):
        return via.read_via_table(table.path, table.records(), request)
    if camtrap_dp.is_observations(table.header) and not camtrap_dp.is_media(table.header):
        return camtrap_dp.read_camtrap_dp(table, beside("media.csv"), request)
    if camtrap_dp.is_media(table.header) and beside("observations.csv").is_file():
        observations = read_delimited(beside("observations.csv"), _CAMTRAP_HEADER)
        return camtrap_dp.read_camtrap_dp(observations, table.path, request)
    return read_table(table, request)


def _read_json_object(path: Path, content: dict[str, Any], request: Request) -> Labels:
    if is_labelme(content):
        return read_labelme(path.parent, [path], request)
    if is_datumaro(content):
        return read_datumaro(path, content)
    if is_corrections(content):
        return read_corrections(path, content)
    if is_speciesnet(content):
        return read_speciesnet(path, content)
    if is_fiftyone(content):
        return read_fiftyone(path, content)
    if via.is_via(content):
        return via.read_via(path, content, request)
    if label_studio.is_full_export([content]):
        return label_studio.read_full_export(path, [content], request)
    if "resources" in content:
        observations, media = camtrap_dp.package_tables(path, content)
        table = read_delimited(observations, _CAMTRAP_HEADER)
        return camtrap_dp.read_camtrap_dp(table, media, request)
    if content and all(map(looks_like_image, content)):  # {"a.jpg": ["cat", "dog"]}
        rows = [{"image": name, "tags": tags} for name, tags in content.items()]
        return read_table(table_of_objects(path, lambda: enumerate(rows, 1)), request)
    if content and content.keys().isdisjoint(("images", "annotations", "categories")):
        raise SpdlError(
            f"{path} is JSON of no known tool: it has {quoted(content, 5)}. Write a list of "
            'entries such as {"file_name": "a.jpg", "tags": ["fox"]}, or a table.'
        )
    return read_coco(path, content, request)


def _read_json(path: Path, request: Request) -> Labels:
    text = read_label_text(path)
    may_be_coco = text[:1000].lstrip().startswith("{")
    content = parse_json(text, path, object_hook=compact_annotation if may_be_coco else None)
    del text
    if is_megadetector(content):
        return read_megadetector(path, content)
    if isinstance(content, dict):
        return _read_json_object(path, content, request)
    if not isinstance(content, list):
        raise SpdlError(f"{path} holds neither a list of entries nor a known tool's labels.")
    if label_studio.is_full_export(content):
        return label_studio.read_full_export(path, content, request)
    if via.is_via(entries := dict(enumerate(content))):
        return via.read_via(path, entries, request)
    if is_create_ml(content):
        return read_create_ml(path, content)
    table = table_of_objects(path, lambda: enumerate(content, 1))
    if label_studio.is_flat_export(table.header):
        return label_studio.read_flat_export(path, content, request)
    return read_table(table, request)


def _read_data_yaml(path: Path, request: Request) -> Labels:
    if not yolo.read_names(path) and "nc" not in yolo.read_data_yaml(path):
        raise SpdlError(f"{path} is not YOLO's data.yaml: it has no 'names'.")
    folder = yolo.data_root(path, request.index.root)
    listing = list_folder(folder, named=is_exported(path))
    if not (files := yolo.label_files(folder, listing.paths(".txt"))):
        raise SpdlError(f"{path} leads to {folder}, which holds no YOLO label files.")
    return yolo.read_yolo(folder, files, request, path)


def read_file(path: Path, request: Request) -> Labels:
    """The labels in one file, with the images named as the file names them."""
    suffix, options = path.suffix.lower(), request.options
    if suffix in _ADVICE_BY_SUFFIX:
        raise SpdlError(f"{path} {_ADVICE_BY_SUFFIX[suffix]}")
    if not path.exists():
        raise SpdlError(f"Cannot read {path}: No such file or directory.")
    if suffix in YAML_SUFFIXES:
        labels = _read_data_yaml(path, request)
    elif suffix == ".xml":
        labels = read_cvat(path, request)
    elif suffix == ".json":
        labels = _read_json(path, request)
    elif suffix in (".jsonl", ".ndjson"):
        labels = _read_any_table(read_json_lines(path), request)
    elif suffix in (".xlsx", ".xlsm"):
        labels = _read_any_table(read_workbook(path, options), request)
    elif is_numbered_list(path):
        labels = read_numbered_list(path)
    elif is_class_list(path):
        labels = read_class_lists(path, [path], request)
    else:
        labels = _read_any_table(read_delimited(path, options), request)
    labels.files.append(path)
    return labels


def read_sidecars(
    folder: Path, files: Sequence[Path], request: Request, *, named: bool
) -> Labels | None:
    """The labels among `files`, which lie under `folder`, in a format with one file per image.

    Text files are taken for YOLO's only with a further sign, unless the user `named` the folder.
    """
    receipts = Receipts()

    def is_for_an_image(path: Path) -> bool:
        name = path.stem
        is_found = request.index.may_find(name) and request.index.match([name])[name]
        return bool(is_found or receipts.image_of(path))

    readers = (".xml", read_voc), (".json", read_labelme), (".json", read_create_ml_files)
    for suffix, read in readers:
        of_kind = [path for path in files if path.suffix.lower() == suffix]
        if any(map(is_for_an_image, of_kind)) and (labels := read(folder, of_kind, request)).files:
            return labels
    texts = yolo.label_files(folder, files)
    if any(map(is_for_an_image, texts)):
        in_labels_folder = any("labels" in path.relative_to(folder).parts for path in texts)
        if named or in_labels_folder or any(yolo.find_names_files(folder, texts).values()):
            return yolo.read_yolo(folder, texts, request)
    return None
