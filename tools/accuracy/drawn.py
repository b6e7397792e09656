"""The benchmark's sets whose splits are drawn here, since their own share copies of one photo."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from .labels import (
    NO_LABELS,
    BoxReader,
    Splits,
    coco_boxes,
    corner_reader,
    voc_boxes,
    yolo_names,
    yolo_reader,
)

_SIZES = {"train": 240, "test": 120, "val": 60}  # In the order in which they are drawn.
_ROBOFLOW_PHOTO = r"(.*?)(?:_(?:jpe?g|png|JPG))*\.rf\."  # What an export's copies have in common.
_GROCERIES = {
    "beans",
    "cereal",
    "chips",
    "coffee",
    "jam",
    "juice",
    "milk",
    "pasta",
    "soda",
    "water",
}
_PCB_DEFECTS = ("open", "short", "mousebite", "spur", "copper", "pin-hole")
Pair = tuple[Path, Path]


def _fingerprint(image: Image.Image) -> np.ndarray:
    """256 bits that near copies of a photo share."""
    image.draft("L", (64, 64))
    small = np.asarray(image.convert("L").resize((17, 16), Image.Resampling.BOX))
    return (small[:, :-1] > small[:, 1:]).ravel()


def _details(image: Image.Image) -> np.ndarray:
    """(8, D) unit vectors of the fine detail: of the image, and of its flips and turns."""
    small, rows = image.convert("L").resize((32, 32), Image.Resampling.BOX), []
    for view in (small, *map(small.transpose, Image.Transpose)):
        blurred = view.resize((8, 8), Image.Resampling.BOX).resize(
            (32, 32), Image.Resampling.BILINEAR
        )
        rows.append((np.asarray(view, float) - np.asarray(blurred, float)).ravel())
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1)


def _pools(
    pairs: Sequence[Pair], group: str, one_of_each: bool, draws: random.Random
) -> dict[str, list[Pair]]:
    """Two thirds of the images to train on and a third to test on, with no group in both."""
    groups = defaultdict(list)
    for pair in sorted(pairs, key=lambda pair: pair[0].as_posix()):
        match = re.match(group, pair[0].name)
        groups[match[1] if match else pair[0].name].append(pair)
    drawn = [draws.sample(own, 1 if one_of_each else len(own)) for own in groups.values()]
    draws.shuffle(drawn)
    pools: dict[str, list[Pair]] = {"train": [], "test": []}
    for own in drawn:
        pools["test" if 2 * len(pools["test"]) + len(own) < len(pools["train"]) else "train"] += own
    return pools


def draw_splits(
    pairs: Sequence[Pair],
    group: str = "(.*)",
    *,
    one_of_each: bool = False,
    copy_bits: int = 12,
    most_likeness: float = 1.0,
) -> Splits:
    """A fixed random sample. The validation images come from what training leaves of its pool.

    Args:
        pairs: each image with its labels.
        group: a pattern for file names, whose first group names a photo or a board.
        one_of_each: take one image of each group.
        copy_bits: images whose fingerprints differ in no more bits are copies; the first is kept.
        most_likeness: the highest correlation of a test image with a training image, however it is
            flipped or turned.
    """
    draws = random.Random(0)
    splits: Splits = defaultdict(list)
    pools = _pools(pairs, group, one_of_each, draws)
    seen = np.zeros((0, 256), bool)
    trained_on: list[np.ndarray] = []
    for split, size in _SIZES.items():
        pool = pools.get(split) or [x for x in pools["train"] if x not in splits["train"]]
        draws.shuffle(pool)
        for pair in pool:
            if len(splits[split]) == size:
                break
            with Image.open(pair[0]) as image:
                if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                    continue  # Its boxes could belong to either frame.
                bits, details = _fingerprint(image), _details(image)
            is_copy = ((seen != bits).sum(1) <= copy_bits).any()
            if is_copy or (split == "test" and (trained_on @ details.T).max() > most_likeness):
                continue
            seen = np.vstack([seen, bits])
            trained_on += [details[0]] if split == "train" else []
            splits[split].append(pair)
    return splits


def _yolo_pairs(root: Path, pattern: str = "*") -> list[Pair]:
    images = root.glob(f"*/images/{pattern}")
    return [(image, image.parents[1] / "labels" / f"{image.stem}.txt") for image in images]


def _with_boxes(pairs: Sequence[Pair], read: BoxReader, wanted: bool = True) -> list[Pair]:
    large = 10**6  # The image's size does not matter here.
    return [pair for pair in pairs if bool(read(pair[1], large, large)) == wanted]


def _with_only(pairs: Sequence[Pair], classes: set[str]) -> list[Pair]:
    """The images whose VOC files have some of these classes, and no other."""
    names = ({box.name for box in voc_boxes(x, 1, 1)} if x.is_file() else set() for _, x in pairs)
    return [pair for pair, own in zip(pairs, names, strict=True) if own and own <= classes]


def _required(path: Path) -> Path:
    return path.resolve(strict=True)


def signs(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    root = downloads / "road-signs-2"
    read = yolo_reader(yolo_names(root))
    pairs = _with_boxes(_yolo_pairs(root), read)
    return draw_splits(pairs, _ROBOFLOW_PHOTO, one_of_each=True), read


def groceries(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    root = _required(downloads / "groceries")
    pairs = [
        (image, root / "annotations" / image.relative_to(root / "images").with_suffix(".xml"))
        for image in (root / "images").rglob("*.png")
    ]
    return draw_splits(_with_only(pairs, _GROCERIES)), voc_boxes


def aerial(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    root = _required(downloads / "NWPU-VHR-10")
    pairs = [(x, root / "annotations.json" / x.name) for x in root.glob("positive*/*.jpg")]
    return draw_splits(_with_boxes(pairs, coco_boxes)), coco_boxes


def tumour(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    root = _required(downloads / "brain-tumor")
    read = yolo_reader(["tumour", "tumour"])  # Both of its class numbers mark tumours.
    pairs = _with_boxes(_yolo_pairs(root, "y[0-9]*"), read)
    pairs += _with_boxes(_yolo_pairs(root, "no[0-9]*"), read, wanted=False)
    # Scans all look alike, and the set repeats each one flipped and turned.
    splits = draw_splits(pairs, _ROBOFLOW_PHOTO, one_of_each=True, copy_bits=40, most_likeness=0.6)
    return splits, read


def pcb(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    pairs = [
        (image, Path(f"{image.parent}_not", image.name.replace("_test.jpg", ".txt")))
        for image in _required(downloads / "PCBData").rglob("*_test.jpg")
    ]
    splits = draw_splits(pairs, r"(\d{5})")
    # The faultless templates of every second training board are the negatives.
    templates = (x.with_name(x.name.replace("_test", "_temp")) for x, _ in splits["train"][::2])
    splits["train"] += [(x, NO_LABELS) for x in templates if x.is_file()]
    return splits, corner_reader(_PCB_DEFECTS)


def tools(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    root = downloads / "tools_data1"
    read = yolo_reader(yolo_names(root))
    pairs = _with_boxes(_yolo_pairs(root), read)
    return draw_splits(pairs, _ROBOFLOW_PHOTO, one_of_each=True, most_likeness=0.8), read


def hardhats(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    root = _required(downloads / "hardhats")
    pairs = [(x, root / "annotations" / f"{x.stem}.xml") for x in root.glob("images/*.png")]
    return draw_splits(_with_only(pairs, {"helmet", "head"})), voc_boxes


def logos(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    root = _required(downloads / "flickr_logos_27_dataset")
    labels = {
        image: path
        for split in ("train", "test")
        for image in root.glob("*_images/*.jpg")
        if coco_boxes(path := root / f"flickr_logos_27_{split}.json" / image.name, 0, 0)
    }
    return draw_splits(list(labels.items())), coco_boxes
