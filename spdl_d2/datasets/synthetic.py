"""The built-in synthetic sets: drawn objects in cluttered scenes.

"synthetic" has five kinds of thing. "marked" has one kind, whose classes differ in a small mark.
"""

import colorsys
import io
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode
from PIL import Image, ImageDraw, ImageFilter

from ..structures.boxes import inside_xyxy
from ..utils.cache import cache_root
from ..utils.files import atomic_write

Random = np.random.RandomState  # Its stream is the same in every release of NumPy.
_SCENE = (448, 336)
_SPRITE = 200
_SPLITS = {"train": (0, 300), "test": (1, 100)}


def _colour(random: Random, saturation: float = 0.9, value: float = 0.6) -> tuple[int, ...]:
    hsv = random.rand(), random.uniform(saturation / 2, saturation), random.uniform(value, 1)
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(*hsv))


def _disc(draw: ImageDraw.ImageDraw, x: float, y: float, radius: float, fill: Any) -> None:
    draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill, "black", 2)


def _car(draw: ImageDraw.ImageDraw, random: Random) -> None:
    paint, roof, back = _colour(random), random.randint(35, 60), random.randint(20, 55)
    draw.polygon([(back - 8, 95), (back + 12, roof), (125, roof), (152, 95)], paint, "black", 2)
    glass = [(back + 4, 90), (back + 18, roof + 7), (121, roof + 7), (140, 90)]
    draw.polygon(glass, "lightblue", "black", 2)
    draw.rounded_rectangle((5, 92, 195, 140), random.randint(5, 22), paint, "black", 2)
    draw.line((92, roof, 92, 135), "black", 3)
    _disc(draw, 185, 107, 6, "yellow")
    for x in (48, 152):
        _disc(draw, x, 140, 22, "black")
        _disc(draw, x, 140, 10, "silver")


def _fish(draw: ImageDraw.ImageDraw, random: Random) -> None:
    fins, depth = _colour(random), random.randint(32, 55)
    draw.polygon([(60, 100), (5, 100 - depth), (18, 100), (5, 100 + depth)], fins, "black", 2)
    draw.polygon([(85, 80), (80, 80 - depth), (145, 102 - depth)], fins, "black", 2)
    draw.ellipse((45, 100 - depth, 195, 100 + depth), _colour(random), "black", 2)
    for x in range(60, 130, random.randint(14, 30)):
        draw.arc((x, 112 - depth, x + 25, 88 + depth), 100, 260, fins, 4)
    _disc(draw, 167, 92, 9, "white")
    _disc(draw, 169, 92, 4, "black")


def _flower(draw: ImageDraw.ImageDraw, random: Random) -> None:
    petals, count = _colour(random), random.randint(5, 10)
    for angle in np.arange(count) * 2 * np.pi / count:
        _disc(draw, 100 + 58 * np.cos(angle), 100 + 58 * np.sin(angle), 52 - 3 * count, petals)
    _disc(draw, 100, 100, 38, random.choice(["gold", "orange", "saddlebrown"]))
    for x, y in random.uniform(78, 122, (14, 2)):
        _disc(draw, x, y, 2, "black")


def _house(draw: ImageDraw.ImageDraw, random: Random) -> None:
    left, eaves, door = random.randint(20, 45), random.randint(65, 95), random.randint(60, 115)
    draw.rectangle((125, 22, 143, eaves), "firebrick", "black", 2)
    draw.rectangle((left, eaves, 200 - left, 190), _colour(random, 0.5), "black", 2)
    roof = [(left - 15, eaves), (100, 10), (215 - left, eaves)]
    draw.polygon(roof, _colour(random, value=0.3), "black", 2)
    draw.rectangle((door, 142, door + 28, 190), _colour(random, value=0.3), "black", 2)
    for x in (left + 12, left + 26, 160 - left, 174 - left):
        draw.rectangle((x, eaves + 12, x + 14, eaves + 38), "lightblue", "black", 2)


def _clock(draw: ImageDraw.ImageDraw, random: Random) -> None:
    _disc(draw, 100, 100, 92, _colour(random))
    _disc(draw, 100, 100, 76, _colour(random, 0.2, 0.9))
    marks = [(angle, 60, 72) for angle in np.arange(12) * np.pi / 6]
    for angle, start, end in [*marks, (7 * random.rand(), 0, 38), (7 * random.rand(), 0, 58)]:
        ends = 100 + np.outer([start, end], [np.cos(angle), np.sin(angle)])
        draw.line(ends.ravel().tolist(), "black", 5)


def _box(draw: ImageDraw.ImageDraw, random: Random, mark: str) -> None:
    left, y = random.randint(15, 45), random.randint(85, 135)
    draw.rounded_rectangle((left, 10, 200 - left, 190), 12, _colour(random), "black", 2)
    draw.rectangle((left, 28, 200 - left, 44), _colour(random), "black", 2)
    _disc(draw, 100, y, 28, "white")
    if mark == "cross":
        draw.line((78, y, 122, y), "red", 12)
        draw.line((100, y - 22, 100, y + 22), "red", 12)
    elif mark == "dot":
        _disc(draw, 100, y, 16, "blue")
    else:
        draw.regular_polygon((100, y, 24), 3, 0, "green")


Painter = Callable[[ImageDraw.ImageDraw, Random], None]
# For each set, the painter of each class, and the most objects in a scene.
_SETS: dict[str, tuple[dict[str, Painter], int]] = {
    "synthetic": (
        {"car": _car, "clock": _clock, "fish": _fish, "flower": _flower, "house": _house},
        4,
    ),
    "marked": ({mark: partial(_box, mark=mark) for mark in ("cross", "dot", "triangle")}, 2),
}


def _sprite(paint: Painter, random: Random) -> Image.Image:
    sprite = Image.new("RGBA", (_SPRITE, _SPRITE))
    paint(ImageDraw.Draw(sprite), random)
    if random.rand() < 0.5:
        sprite = sprite.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    sprite = sprite.rotate(random.uniform(-20, 20), Image.Resampling.BILINEAR, expand=True)
    sprite = sprite.crop(sprite.getbbox())
    width, height = np.array(sprite.size) * random.uniform(0.35, 0.95) * random.uniform(0.9, 1.1, 2)
    return sprite.resize((int(width), int(height)), Image.Resampling.LANCZOS)


def _clutter(random: Random) -> Image.Image:
    patches = np.array([_colour(random, 0.5, 0.4) for _ in range(12)], np.uint8).reshape(3, 4, 3)
    scene = Image.fromarray(patches).resize(_SCENE, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(scene)
    for _ in range(random.randint(20, 45)):
        x, y = random.rand(2) * _SCENE
        colour, radius = _colour(random, 0.7, 0.3), random.uniform(5, 32)
        if random.rand() < 0.3:
            draw.line((x, y, *(random.randn(2) * 60 + (x, y))), colour, random.randint(1, 6))
        else:
            draw.regular_polygon((x, y, radius), random.randint(3, 9), random.randint(360), colour)
    return scene.filter(ImageFilter.GaussianBlur(0.6))


def _scene(name: str, random: Random) -> tuple[Image.Image, list[dict[str, Any]]]:
    scene, objects = _clutter(random), []
    taken, (painters, most) = np.zeros((0, 4)), _SETS[name]
    for label in random.randint(len(painters), size=random.randint(1, most + 1)).tolist():
        sprite = _sprite(list(painters.values())[label], random)
        x, y = (int(random.randint(room)) for room in np.subtract(_SCENE, sprite.size))
        box = [x, y, x + sprite.width, y + sprite.height]
        if inside_xyxy(taken, np.array([box])).max(initial=0) < 0.15:
            scene.paste(sprite, (x, y), sprite)
            taken = np.vstack([taken, box])
            objects.append({"category_id": label, "bbox": box, "bbox_mode": BoxMode.XYXY_ABS})
    return scene, objects


@cache
def _load(root: Path, name: str, split: str) -> list[dict[str, Any]]:
    seed, count = _SPLITS[split]
    entries = []
    for index in range(count):
        scene, objects = _scene(name, Random([seed, index]))
        path, encoded = root / name / f"{split}_{index:03}.jpg", io.BytesIO()
        scene.save(encoded, "JPEG", quality=90)
        if not path.exists() or path.read_bytes() != encoded.getvalue():
            with atomic_write(path, sync=False) as file:
                file.write(encoded.getvalue())
        size = {"width": scene.width, "height": scene.height}
        entries.append(
            {"file_name": str(path), "image_id": path.stem, "annotations": objects} | size
        )
    return entries


def register_synthetic() -> None:
    for name, split in product(_SETS, _SPLITS):
        key = f"spdl_{name}_{split}"
        DatasetCatalog.register(
            key, lambda name=name, split=split: _load(cache_root(), name, split)
        )
        MetadataCatalog.get(key).thing_classes = list(_SETS[name][0])
