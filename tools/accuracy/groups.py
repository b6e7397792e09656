"""A set as a camera trap would give it: groups of frames, of which only some show the classes."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from spdl_d2.readers.images import read_image
from spdl_d2.utils.files import read_json, write_json

from .tags import true_tags, write_tags

FRAMES = 5
COLUMN = "group"
_GRID = 16  # A crop's edges lie on a grid with so many cells on a side.
_LEAST_CELLS = 2  # On each side of a crop.
_SMALLER = 0.7  # The sides of each further crop of an image, as a share of the last one's.


def free_window(boxes: np.ndarray) -> np.ndarray | None:
    """The xyxy window with the longest short side that meets none of (N, 4) `boxes`.

    All are in fractions of the image. None if the boxes leave no room.
    """
    spans = [(a, b) for a in range(_GRID) for b in range(a + _LEAST_CELLS, _GRID + 1)]
    windows = np.array([(x[0], y[0], x[1], y[1]) for x, y in product(spans, spans)]) / _GRID
    meets = (windows[:, None, :2] < boxes[:, 2:]) & (windows[:, None, 2:] > boxes[:, :2])
    free = windows[~meets.all(axis=2).any(axis=1)]
    sides = free[:, 2:] - free[:, :2]
    return free[np.lexsort([sides.prod(axis=1), sides.min(axis=1)])[-1]] if len(free) else None


def _backgrounds(folder: Path, coco: dict[str, Any], names: list[str]) -> Iterator[Image.Image]:
    """Ever more crops without an object of these images in turn, each at its image's size."""
    windows = {}
    for image in (x for x in coco["images"] if x["file_name"] in names):
        own = [x["bbox"] for x in coco["annotations"] if x["image_id"] == image["id"]]
        boxes = np.array([(x, y, x + w, y + h) for x, y, w, h in own]).reshape(-1, 4)
        scale = np.array([image["width"], image["height"]] * 2)
        if (window := free_window(boxes / scale)) is not None:
            windows[image["file_name"]] = window * scale
    for turn, name in product(range(FRAMES), windows):
        whole, corner, end = Image.fromarray(read_image(folder / name)), *np.split(windows[name], 2)
        right, bottom = corner + (end - corner) * _SMALLER**turn
        yield whole.crop((corner[0], corner[1], right, bottom)).resize(whole.size)


def _in_groups(tags: dict[str, set[str]], random: np.random.Generator) -> Iterator[list[str]]:
    """From one to `FRAMES` images that have the same tags."""
    alike = defaultdict(list)
    for name in random.permutation(sorted(tags)).tolist():
        alike[frozenset(tags[name])].append(name)
    for names in alike.values():
        while names:
            yield [names.pop() for _ in range(min(len(names), int(random.integers(FRAMES)) + 1))]


def write_groups(data: Path, out: Path, seed: int) -> None:
    """Lay out a set's training images in groups, which crops of their backgrounds fill up.

    `out` gets the frames in `train`, their true boxes in `train.json`, the tags of each frame in
    `frames.csv`, and those of its group in `groups.csv`.
    """
    coco, random = read_json(data / "train.json"), np.random.default_rng(seed)
    tags, rows, empty = true_tags(coco), [], []
    for name in tags:
        (link := out / "train" / name).parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to((data / "train" / name).resolve())
    for number, names in enumerate(_in_groups(tags, random)):
        crops = _backgrounds(data / "train", coco, names)
        for place, crop in zip(range(len(names), FRAMES), crops, strict=False):
            crop.save(out / "train" / (name := f"empty_{number}_{place}.jpg"), quality=95)
            empty.append({"file_name": name, "width": crop.width, "height": crop.height})
            names = [*names, name]
        rows += [(name, ";".join(sorted(tags[names[0]])), number) for name in names]
    first_id = max(image["id"] for image in coco["images"]) + 1
    coco["images"] += [image | {"id": x} for x, image in enumerate(empty, first_id)]
    write_json(out / "train.json", coco)
    write_tags(out / "frames.csv", true_tags(coco))
    with (out / "groups.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "tags", COLUMN), *rows])
