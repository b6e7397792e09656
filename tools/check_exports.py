"""Load an export with the readers of the tools that it is meant for, and compare the boxes.

    spdl label RUN --out exports --format csv      # and so on, for each format to check
    python tools/check_exports.py exports [--train] [--send-back DIR]

Every format found in the folder is compared with its boxes.csv, by each reader that is installed:
`pip install ultralytics supervision datumaro label-studio-sdk`. None of them is a dependency of
spdl_d2, and spdl_d2 need not be installed beside them. It makes no use of the network.
"""

import argparse
import csv
import json
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

Box = tuple[str, float, float, float, float]  # The class, and xyxy in pixels.
Boxes = dict[str, list[Box]]  # By `key`.
_TOLERANCE = 1.51  # In pixels. VOC rounds, and Datumaro leaves its corners counted from 1.


def key(name: str | Path) -> str:
    """Readers keep different parts of a path, so the images need different base names."""
    return Path(name).stem


def read_csv(export: Path) -> Boxes:
    boxes: Boxes = defaultdict(list)
    with (export / "boxes.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            found = boxes[key(row["image"].removeprefix("'"))]
            if row["class"]:
                x1, y1, x2, y2 = (float(row[name]) for name in ("xmin", "ymin", "xmax", "ymax"))
                found.append((row["class"].removeprefix("'"), x1, y1, x2, y2))
    return boxes


def open_in_datumaro(path: Path, format_name: str) -> Any:
    import datumaro

    return datumaro.Dataset.import_from(str(path), format_name)


def read_with_datumaro(path: Path, format_name: str) -> Boxes:
    from datumaro import AnnotationType

    dataset = open_in_datumaro(path, format_name)
    labels = dataset.categories()[AnnotationType.label]
    return {
        Path(item.id).name: [
            (labels[shape.label].name, *shape.points)
            for shape in item.annotations
            if shape.type == AnnotationType.bbox
        ]
        for item in dataset
    }


def read_with_supervision(export: Path, format_name: str) -> Boxes:
    from supervision import DetectionDataset

    images = str(export / "images")
    if format_name == "coco":
        dataset = DetectionDataset.from_coco(images, str(export / "annotations.json"))
    else:
        dataset = DetectionDataset.from_yolo(
            images, str(export / "labels"), str(export / "data.yaml")
        )
    return {
        key(path): [
            (dataset.classes[label], *box)
            for box, label in zip(found.xyxy, np.asarray(found.class_id).tolist(), strict=True)
        ]
        for path, found in dataset.annotations.items()
    }


def read_with_ultralytics(export: Path) -> Boxes:
    from ultralytics.data import YOLODataset
    from ultralytics.data.utils import check_det_dataset
    from ultralytics.utils.ops import xywhn2xyxy

    data, boxes = check_det_dataset(str(export / "data.yaml"), autodownload=False), {}
    for split in ("train", "val"):
        for image in YOLODataset(img_path=data[split], data=data, augment=False).labels:
            height, width = image["shape"]
            corners = xywhn2xyxy(image["bboxes"], width, height).tolist()
            names = [data["names"][int(label)] for label in image["cls"].ravel()]
            boxes[key(image["im_file"])] = [(n, *x) for n, x in zip(names, corners, strict=True)]
    return boxes


def train_with_ultralytics(export: Path, scratch: Path) -> None:
    """One epoch of the smallest model, from random weights."""
    from ultralytics import YOLO

    has_polygons = any(
        len(line.split()) > 5
        for path in (export / "labels").rglob("*.txt")
        for line in path.read_text().splitlines()
    )
    model = YOLO("yolo11n-seg.yaml" if has_polygons else "yolo11n.yaml")
    quick = {"epochs": 1, "imgsz": 64, "workers": 0, "amp": False, "plots": False}
    model.train(data=str(export / "data.yaml"), project=str(scratch), pretrained=False, **quick)


def boxes_of_tasks(tasks: list[dict[str, Any]]) -> Boxes:
    boxes: Boxes = {}
    for task in tasks:
        found = boxes.setdefault(key(unquote(task["data"]["image"])), [])
        for region in (task.get("annotations") or task["predictions"])[0]["result"]:
            value, size = region["value"], [region["original_width"], region["original_height"]]
            x, y, w, h = (value[name] for name in ("x", "y", "width", "height"))
            corners = np.array([x, y, x + w, y + h]) * np.array(size * 2) / 100
            found.append((value["rectanglelabels"][0], *corners))
    return boxes


def read_tasks_with_label_studio(export: Path) -> Boxes:
    from label_studio_sdk.label_interface import LabelInterface

    interface = LabelInterface((export / "label_config.xml").read_text("utf-8"))
    interface.validate()
    tasks = json.loads((export / "tasks.json").read_text("utf-8"))
    for task in tasks:
        valid = all(map(interface.validate_prediction, task.get("predictions", [])))
        valid &= all(map(interface.validate_annotation, task.get("annotations", [])))
        if not valid or not (export / unquote(task["data"]["image"].split("?d=")[1])).is_file():
            raise ValueError(f"the task of {task['data']['image']} is not valid")
    return boxes_of_tasks(tasks)


def read_yolo_with_label_studio(export: Path, scratch: Path) -> Boxes:
    from label_studio_sdk.converter.imports.yolo import convert_yolo_to_ls

    with redirect_stdout(None):  # Its advice on how to set up a project.
        convert_yolo_to_ls(str(export), str(scratch / "tasks.json"))
    return boxes_of_tasks(json.loads((scratch / "tasks.json").read_text()))


def readers(export: Path, scratch: Path) -> Iterator[tuple[str, str, Callable[[], Boxes]]]:
    """The format, the package and the reading of each reader whose format lies in the folder."""
    if (export / "annotations.json").exists():
        yield "coco", "datumaro", partial(read_with_datumaro, export, "coco_instances")
        yield "coco", "supervision", partial(read_with_supervision, export, "coco")
    if (export / "Annotations").exists():
        yield "voc", "datumaro", partial(read_with_datumaro, export, "voc")
    if (export / "data.yaml").exists():
        yield "yolo", "ultralytics", partial(read_with_ultralytics, export)
        yield "yolo", "supervision", partial(read_with_supervision, export, "yolo")
        yield "yolo", "datumaro", partial(read_with_datumaro, export, "yolo")
        yield "yolo", "label_studio_sdk", partial(read_yolo_with_label_studio, export, scratch)
    if (export / "tasks.json").exists():
        yield "label-studio", "label_studio_sdk", partial(read_tasks_with_label_studio, export)


def compare(read: Boxes, expected: Boxes) -> None:
    if read.keys() != expected.keys():
        raise ValueError(f"the images differ in {sorted(read.keys() ^ expected.keys())[:5]}")
    for image, boxes in expected.items():
        missing = [
            box
            for box in boxes
            if not any(
                box[0] == other[0] and np.abs(np.subtract(box[1:], other[1:])).max() < _TOLERANCE
                for other in read[image]
            )
        ]
        if missing or len(boxes) != len(read[image]):
            raise ValueError(f"{image} has {read[image]} instead of {boxes}")


def send_back(export: Path, out: Path) -> None:
    """Write the COCO export again as CVAT's library would, to try `--boxes` on."""
    dataset = open_in_datumaro(export, "coco_instances")
    for format_name in ("coco_instances", "cvat"):
        dataset.export(str(out / format_name), format_name)
    dataset.export(str(out / "voc"), "voc", label_map="source")


def keep_ultralytics_offline(scratch: Path) -> None:
    """It would send usage statistics, install packages and download fonts."""
    from matplotlib import font_manager

    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(scratch))
    os.environ["YOLO_VERBOSE"] = "0"
    from ultralytics.utils import SETTINGS, USER_CONFIG_DIR

    SETTINGS.update(sync=False)
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):
        shutil.copy(font_manager.findfont("DejaVu Sans"), USER_CONFIG_DIR / font)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("export", type=Path, help="a folder with boxes.csv and other formats")
    parser.add_argument("--train", action="store_true", help="also train YOLO for one epoch")
    parser.add_argument("--send-back", type=Path, metavar="DIR", help="write CVAT's exports there")
    args = parser.parse_args()
    export, failed = args.export.absolute(), False
    expected = read_csv(export)
    with tempfile.TemporaryDirectory() as folder:
        if find_spec("ultralytics"):
            keep_ultralytics_offline(Path(folder))
        for format_name, package, read in readers(export, Path(folder)):
            name = f"{format_name}, {package}"
            if not find_spec(package):
                print(f"{name}: not installed")
                continue
            try:
                compare(read(), expected)
                count = sum(map(len, expected.values()))
                print(f"{name}: the same {count} boxes, in {version(package)}")
            except Exception as error:  # Each reader has errors of its own.
                print(f"{name}: FAILED: {error!r}")
                failed = True
        if args.train:
            train_with_ultralytics(export, Path(folder))
            print("yolo, ultralytics: trained for one epoch")
    if args.send_back:
        send_back(export, args.send_back)
    sys.exit(failed)


if __name__ == "__main__":
    main()
