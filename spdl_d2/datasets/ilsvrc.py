"""ILSVRC 2013 detection: train, and the halves val1 and val2 of Girshick et al."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode
from scipy.io import loadmat

from ..readers.formats.voc import read_voc_file

_CLASSES = 200
_TRAIN_IMAGES_PER_CLASS = 1000


def _listed(path: Path) -> list[str]:
    return [line.split()[0] for line in path.read_text().splitlines() if line.strip()]


def _load_train(root: Path, lists: Path, classes: int) -> list[dict[str, Any]]:
    tags: dict[str, list[int]] = {}
    for index in range(classes):
        ids = _listed(lists / f"train_pos_{index + 1}.txt")
        for image_id in np.random.RandomState(0).permutation(ids)[:_TRAIN_IMAGES_PER_CLASS]:
            tags.setdefault(str(image_id), []).append(index)
    folder = root / "ILSVRC2013_DET_train"
    return [
        {
            "file_name": str(folder / key.split("_")[0] / f"{key}.JPEG"),
            "image_id": key,
            "tags": found,
        }
        for key, found in sorted(tags.items())
    ]


def _load(name: str, root: Path, split: str) -> list[dict[str, Any]]:
    devkit = root / "ILSVRC2013_devkit" / "data"
    with (devkit / "meta_det.mat").open("rb") as file:
        synsets = loadmat(file, simplify_cells=True)["synsets"][:_CLASSES]
    MetadataCatalog.get(name).thing_classes = [synset["name"] for synset in synsets]
    if split == "train":
        return _load_train(root, devkit / "det_lists", len(synsets))
    index = {synset["WNID"]: number for number, synset in enumerate(synsets)}
    return [
        {
            "file_name": str(root / "ILSVRC2013_DET_val" / f"{key}.JPEG"),
            "image_id": key,
            "annotations": [
                {
                    "category_id": index[label.name],
                    # ILSVRC counts pixels from 0 and includes the last one.
                    "bbox": np.add(np.array(label.shape.values, float), (0, 0, 1, 1)).tolist(),
                    "bbox_mode": BoxMode.XYXY_ABS,
                }
                for label in read_voc_file(root / "ILSVRC2013_DET_bbox_val" / f"{key}.xml")
                if label.name in index and label.shape
            ],
        }
        for key in _listed(devkit / "det_lists" / f"{split}.txt")
    ]


def register_ilsvrc(root: Path) -> None:
    for split in ("train", "val1", "val2"):
        name = f"spdl_ilsvrc_2013_{split}"
        DatasetCatalog.register(name, partial(_load, name, root / "ILSVRC2013", split))
        MetadataCatalog.get(name).evaluator_type = "ilsvrc"
