"""Lay out the fifteen sets of the accuracy benchmark from a folder of their downloads.

Each set becomes OUT/NAME/{train,val,test}/ with links to its images, and beside them
train_tags.csv (tags only) and {train,val,test}.json (the true boxes, as COCO).
"""

import argparse
import csv
import hashlib
import json
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from .drawn import aerial, groceries, hardhats, logos, pcb, signs, tools, tumour
from .inspection import bottle, magnetic
from .labels import (
    NO_LABELS,
    SPLITS,
    BoxReader,
    Splits,
    TrueBox,
    voc_boxes,
    yolo_names,
    yolo_reader,
)

SIZES = {"train": 300, "val": 60, "test": 150}
# A set that has fewer to spare is validated on training images, whose boxes tags never reveal.
_FEWEST_VALIDATION_IMAGES = 30
# NEU-DET has no official split. These are the numbers in its file names, for each class.
NEU_NUMBERS = {"train": range(1, 51), "val": range(51, 251), "test": range(251, 301)}


def sample(items: list, size: int) -> list:
    """A fixed random subset in the order given: the one that SPDL.TRAIN_SUBSET takes."""
    chosen = np.random.RandomState(0).permutation(len(items))[:size]
    return [items[index] for index in sorted(chosen)]


def shrink(splits: Splits, full: bool) -> Splits:
    return splits if full else {split: sample(splits[split], SIZES[split]) for split in SPLITS}


def voc_split(root: Path, split: str) -> list[tuple[Path, Path]]:
    ids = (root / "ImageSets" / "Main" / f"{split}.txt").read_text().split()
    return [(root / "JPEGImages" / f"{x}.jpg", root / "Annotations" / f"{x}.xml") for x in ids]


def yolo_splits(root: Path) -> Splits:
    return {
        split: [
            (image, root / folder / "labels" / f"{image.stem}.txt")
            for image in sorted((root / folder / "images").iterdir())
        ]
        for split, folder in zip(SPLITS, ("train", "valid", "test"), strict=True)
    }


def voc(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    splits = {split: voc_split(downloads / "VOC2007", split) for split in SPLITS}
    if not full:
        # Twenty classes need more images. Sampling val twice keeps it within TEST_SUBSET 500.
        splits = {
            "train": sample(splits["train"], 1000),
            "val": sample(splits["val"], 500)[:200],
            "test": sample(splits["test"], 300),
        }
    return splits, voc_boxes


def wildlife(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    def digest(path: Path) -> bytes:
        return hashlib.sha256(path.read_bytes()).digest()

    root = downloads / "african-wildlife"
    splits = yolo_splits(root)
    # Some of the training images stand in the other splits too.
    trained_on = {digest(image) for image, _ in splits["train"]}
    for split in ("val", "test"):
        splits[split] = [pair for pair in splits[split] if digest(pair[0]) not in trained_on]
    return shrink(splits, full), yolo_reader(yolo_names(root))


def aquarium(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    root = downloads / "aquarium_pretrain"
    return shrink(yolo_splits(root), full), yolo_reader(yolo_names(root))


def neu(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    root = downloads / "NEU-DET"
    folders = {"IMAGES": "ANNOTATIONS", "Validation_Images": "Validation_Annotations"}
    pairs = [
        (image, root / labels / f"{image.stem}.xml")
        for images, labels in folders.items()
        for image in (root / images).iterdir()
    ]
    pairs.sort(key=lambda pair: pair[0].name)
    splits = {
        split: [pair for pair in pairs if int(pair[0].stem.rpartition("_")[2]) in numbers]
        for split, numbers in NEU_NUMBERS.items()
    }
    if not full:
        splits["val"] = sample(splits["val"], SIZES["val"])
    return splits, voc_boxes


def bccd(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    splits = {split: voc_split(downloads / "BCCD", split) for split in SPLITS}
    return shrink(splits, full), voc_boxes


SETS = {
    layout.__name__: layout
    for layout in (
        *(voc, wildlife, aquarium, neu, bccd, signs, groceries, aerial, tumour, pcb),
        *(tools, hardhats, logos, bottle, magnetic),
    )
}


def to_coco(images: list[dict], boxes: list[list[TrueBox]], classes: list[str]) -> dict:
    """A difficult object is marked "ignore", and "iscrowd" for readers that know only that."""
    annotations: list[dict] = []
    for image, image_boxes in zip(images, boxes, strict=True):
        for box in image_boxes:
            x1, y1, x2, y2 = box.xyxy
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image["id"],
                    "category_id": classes.index(box.name) + 1,
                    "bbox": [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)],
                    "area": round((x2 - x1) * (y2 - y1), 2),
                    "iscrowd": int(box.difficult),
                    "ignore": int(box.difficult),
                }
            )
    categories = [{"id": index, "name": name} for index, name in enumerate(classes, 1)]
    return {"info": {}, "images": images, "categories": categories, "annotations": annotations}


def write_tags(path: Path, images: list[dict], boxes: list[list[TrueBox]]) -> None:
    """As in VOC's protocol, a difficult object gives no tag, unless the image has no other."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "tags"])
        for image, image_boxes in zip(images, boxes, strict=True):
            plain = [box for box in image_boxes if not box.difficult] or image_boxes
            writer.writerow([image["file_name"], ";".join(sorted({box.name for box in plain}))])


def lay_out(splits: Splits, read_boxes: BoxReader, out: Path) -> None:
    """Write one set into `out`, in place of any earlier layout there."""
    images: dict[str, list[dict]] = {split: [] for split in SPLITS}
    boxes: dict[str, list[list[TrueBox]]] = {split: [] for split in SPLITS}
    for split in SPLITS:
        (out / split).mkdir(parents=True, exist_ok=True)
        for old_link in filter(Path.is_symlink, (out / split).iterdir()):
            old_link.unlink()
        are_unique = len({image.name for image, _ in splits[split]}) == len(splits[split])
        for image_id, (image, labels) in enumerate(splits[split], 1):
            name = image.name if are_unique else f"{image_id:03}_{image.name}"
            (out / split / name).symlink_to(image.resolve())
            with Image.open(image) as opened:
                turned = opened.getexif().get(ExifTags.Base.Orientation, 1) > 4
                width, height = opened.size[::-1] if turned else opened.size
            images[split].append(
                {"id": image_id, "file_name": name, "width": width, "height": height}
            )
            boxes[split].append([] if labels == NO_LABELS else read_boxes(labels, width, height))
    classes = sorted({box.name for split in SPLITS for found in boxes[split] for box in found})
    for split in SPLITS:
        content = to_coco(images[split], boxes[split], classes)
        (out / f"{split}.json").write_text(json.dumps(content), encoding="utf-8")
    write_tags(out / "train_tags.csv", images["train"], boxes["train"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "downloads", type=Path, help="holds the folders that docs/accuracy.md names"
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--full", action="store_true", help="take whole splits, not samples")
    parser.add_argument("--test-size", type=int, help="keep so many of each set's test images")
    args = parser.parse_args()
    for name in args.sets:
        try:
            splits, read_boxes = SETS[name](args.downloads, args.full)
            if len(splits["val"]) < _FEWEST_VALIDATION_IMAGES:
                splits["val"] = sample(splits["train"], SIZES["val"])
            if args.test_size:
                splits["test"] = sample(splits["test"], args.test_size)
            lay_out(splits, read_boxes, args.out / name)
        except FileNotFoundError as error:
            parser.exit(1, f"The set '{name}' needs {error.filename}, which is missing.\n")
        print(f"{name}:", ", ".join(f"{len(splits[split])} {split}" for split in SPLITS))


if __name__ == "__main__":
    main()
