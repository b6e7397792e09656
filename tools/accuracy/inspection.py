"""The benchmark's inspection sets, which have good parts as negatives and masks of the defects."""

import random
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from .labels import NO_LABELS, BoxReader, Splits, TrueBox

_MOST_FAULTY, _LEAST_GOOD = 210, 90
_LEAST_PIXELS = 9  # Of a defect.
_SERIAL_GAP = 300  # Magnetic tiles whose numbers lie this close are exposures of one tile.


def mask_reader(class_of: Callable[[Path], str]) -> BoxReader:
    """A box around each blob of a mask. Blobs within 1% of the image's side count as one."""

    def read(path: Path, width: int, height: int) -> list[TrueBox]:
        mask = np.array(Image.open(path).convert("L")) > 127
        joined = ndimage.binary_dilation(mask, iterations=max(max(mask.shape) // 100, 1))
        blobs = ndimage.label(joined)[0] * mask
        return [
            TrueBox(class_of(path), (across.start, down.start, across.stop, down.stop))
            for number, (down, across) in enumerate(ndimage.find_objects(blobs), 1)
            if (blobs == number).sum() >= _LEAST_PIXELS
        ]

    return read


def _split(masks: Mapping[Path, Path], read: BoxReader, group: Callable[[Path], object]) -> Splits:
    """Every third group of the faulty and of the good images is for testing."""
    images = sorted(masks)
    random.Random(0).shuffle(images)
    faulty = [x for x in images if masks[x] != NO_LABELS and read(masks[x], 0, 0)][:_MOST_FAULTY]
    good = [x for x in images if masks[x] == NO_LABELS][: max(_LEAST_GOOD, len(faulty) * 2 // 3)]
    side: dict[object, str] = {}
    for own in faulty, good:
        new = [key for key in dict.fromkeys(map(group, own)) if key not in side]
        side |= {key: "train" if place % 3 else "test" for place, key in enumerate(new)}
    splits: Splits = {"train": [], "val": [], "test": []}
    for image in faulty + good:
        splits[side[group(image)]].append((image, masks[image]))
    return splits


def bottle(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    root = (downloads / "bottle").resolve(strict=True)
    masks = dict.fromkeys(root.glob("*/good/*.png"), NO_LABELS)
    for mask in root.glob("ground_truth/*/*_mask.png"):
        masks[root / "test" / mask.parent.name / mask.name.replace("_mask", "")] = mask
    read = mask_reader(lambda mask: mask.parent.name)
    return _split(masks, read, lambda image: image), read


def magnetic(downloads: Path, full: bool) -> tuple[Splits, BoxReader]:
    def kind(path: Path) -> str:
        return path.parents[1].name.removeprefix("MT_")

    images = (downloads / "magnetic-tiles").resolve(strict=True).glob("MT_*/Imgs/*.jpg")
    masks = {x: NO_LABELS if kind(x) == "Free" else x.with_suffix(".png") for x in images}
    serials = {x: int(re.findall(r"num_(\d+)", x.name)[0]) for x in masks}
    numbers = np.unique(list(serials.values()))
    starts = numbers[1:][np.diff(numbers) > _SERIAL_GAP]
    read = mask_reader(kind)
    return _split(masks, read, lambda x: int(starts.searchsorted(serials[x], "right"))), read
