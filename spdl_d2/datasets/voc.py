"""Registered PASCAL VOC sets, read for their tags.

Detectron2's own loader cannot serve: it drops the "difficult" flag, and in 0.6 fails on NumPy 2.
"""

import errno
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets.pascal_voc import CLASS_NAMES

from ..errors import SpdlError
from ..readers.formats.labels import Label
from ..readers.formats.voc import read_voc_file
from ..readers.formats.voc_lists import read_lines
from ..readers.names import class_key, quoted

_SUFFIXES = (".jpg", ".JPG", ".jpeg", ".JPEG", ".png", ".PNG", ".bmp", ".tif")


def has_voc_layout(name: str) -> bool:
    metadata = MetadataCatalog.get(name)
    return all(metadata.get(key) for key in ("dirname", "split", "year"))


def load_voc_labels(name: str) -> dict[str, list[Label]]:
    """The labels by image id; none for a split whose annotations are private."""
    metadata = MetadataCatalog.get(name)
    root = Path(metadata.dirname)
    listing = root / "ImageSets" / "Main" / f"{metadata.split}.txt"
    if not listing.exists():
        raise FileNotFoundError(errno.ENOENT, "No such file", str(listing))
    ids = read_lines(listing)
    if metadata.get("private_boxes"):
        return {image_id: [] for image_id in ids}
    labels = {image_id: read_voc_file(root / "Annotations" / f"{image_id}.xml") for image_id in ids}
    known = set(map(class_key, metadata.thing_classes))
    for image_id, found in labels.items():
        if unknown := {label.name for label in found if class_key(label.name) not in known}:
            raise SpdlError(
                f"{root}/Annotations/{image_id}.xml: {quoted(unknown)} is no class of {name}."
            )
    return labels


def _image_path(folder: Path, image_id: str) -> Path:
    """Sets in VOC's layout do not all keep to its .jpg."""
    paths = (folder / f"{image_id}{suffix}" for suffix in _SUFFIXES)
    return next(filter(Path.exists, paths), folder / f"{image_id}.jpg")


def load_voc_tags(name: str) -> list[dict[str, Any]]:
    metadata = MetadataCatalog.get(name)
    ids = {class_key(text): number for number, text in enumerate(metadata.thing_classes)}
    return [
        {
            "file_name": str(_image_path(Path(metadata.dirname) / "JPEGImages", image_id)),
            "image_id": image_id,
            "tags": [ids[class_key(label.name)] for label in labels if not label.difficult],
        }
        for image_id, labels in load_voc_labels(name).items()
    ]


def register_voc(root: Path) -> None:
    """Detectron2 lacks some of these splits, and in 0.6 cannot load the others."""
    for year, split in product((2007, 2010, 2012), ("train", "val", "trainval", "test")):
        name = f"spdl_voc_{year}_{split}"
        DatasetCatalog.register(name, partial(load_voc_tags, name))
        MetadataCatalog.get(name).set(
            thing_classes=list(CLASS_NAMES),
            dirname=str(root / f"VOC{year}"),
            split=split,
            # To the evaluator the year names the metric, which 2010 and 2012 share.
            year=2007 if year == 2007 else 2012,
            private_boxes=split == "test" and year != 2007,
            evaluator_type="pascal_voc",
        )
