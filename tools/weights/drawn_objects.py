"""Random drawn objects: an outline, filled with colours and photos, and printed with marks.

The marks, labels and rims are what a class map would find. Here they are never objects themselves.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Random = np.random.Generator
# Gives an (H, W, 3) uint8 piece of some photo, for a width and a height.
PhotoPiece = Callable[[int, int], np.ndarray]

_SIDE = 192  # The longer side of a drawing, in pixels.
_FONTS = ("Sans-Bold", "Sans", "Serif-Bold", "Serif-BoldItalic", "Sans-BoldOblique")
_LETTERS = list("ABCDEFGHIKLMNOPRSTUVWZ" + "aabcdeefghiklmnooprstuu" * 2 + "0123456789")
# Unicode's arrows, miscellaneous symbols and dingbats.
_SYMBOLS = [
    chr(code) for code in (*range(0x2190, 0x21FF), *range(0x2600, 0x269C), *range(0x2729, 0x274B))
]


def colour(random: Random) -> np.ndarray:
    """RGB: white, black or grey in a third of the draws, as on things that people make."""
    if random.random() < 0.35:
        return (random.choice([25, 130, 235, 235]) + random.normal(0, 10, 3)).clip(0, 255)
    hsv = np.array([[[random.uniform(0, 360), random.uniform(0.2, 1), random.uniform(0.25, 1)]]])
    return 255 * cv2.cvtColor(hsv.astype(np.float32), cv2.COLOR_HSV2RGB)[0, 0]


def smooth_noise(random: Random, width: int, height: int, cells: int) -> np.ndarray:
    """(H, W) normal noise that varies over about `cells` cells a side."""
    noise = random.normal(size=(cells, cells)).astype(np.float32)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def _around(radii: np.ndarray, start: float = 0) -> np.ndarray:
    angles = start + np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1) * radii[:, None]


def _ellipse(random: Random) -> np.ndarray:
    return _around(np.ones(64))


def _polygon(random: Random) -> np.ndarray:
    corners = random.choice([3, 4, 4, 5, 6, 8])
    return _around(np.ones(corners), -np.pi / 2 + random.integers(2) * np.pi / corners)


def _rectangle(random: Random) -> np.ndarray:
    """With corners that are more or less round."""
    circle = _around(np.ones(96))
    return np.sign(circle) * np.abs(circle) ** random.choice([0.02, 0.02, 0.1, 0.3])


def _pouch(random: Random) -> np.ndarray:
    wobble = cv2.resize(random.normal(0, 0.06, (10, 2)), (2, 96))
    return _rectangle(random) + wobble


def _blob(random: Random) -> np.ndarray:
    angles, radii = np.linspace(0, 2 * np.pi, 96, endpoint=False), np.zeros(96)
    for wave in range(2, random.integers(4, 10)):
        radii += random.normal(0, 0.45 / wave) * np.cos(wave * angles + random.uniform(0, 7))
    return _around(np.exp(radii))


def _vessel(random: Random) -> np.ndarray:
    """Anything turned on a lathe: a bottle, a jar, a can or a cup."""
    neck, shoulder = float(random.choice([0.3, 0.4, 0.8, 1.0])), random.uniform(0.05, 0.3)
    heights = np.linspace(0, 1, 40)
    stops = [0, shoulder * (1.1 - neck), shoulder * (2.2 - 1.5 * neck), 0.65, 0.96, 1]
    radii = np.interp(heights, stops, [neck, neck, 1, random.uniform(0.88, 1), 1, 0.8])
    return np.vstack([np.c_[radii, heights], np.c_[-radii, heights][::-1]])


# Each outline, how often it is drawn, and the range of its height over its width.
_OUTLINES = (
    (_ellipse, 0.15, (0.7, 1.4)),
    (_polygon, 0.12, (0.8, 1.3)),
    (_rectangle, 0.25, (0.5, 3.0)),
    (_pouch, 0.13, (0.7, 2.0)),
    (_blob, 0.13, (0.4, 2.2)),
    (_vessel, 0.22, (1.1, 4.0)),
)


def _mask(outline: np.ndarray, width: int, height: int, box: np.ndarray) -> np.ndarray:
    """(H, W) from 0 to 1: the outline, stretched to fill an xyxy `box` in fractions."""
    unit = (outline - outline.min(0)) / np.ptp(outline, axis=0)
    points = (box[:2] + unit * (box[2:] - box[:2])) * [width - 1, height - 1]
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [np.round(16 * points).astype(np.int32)], (255,), cv2.LINE_AA, shift=4)
    return mask.astype(np.float32) / 255


def _fill(random: Random, piece: PhotoPiece, width: int, height: int, odds: float) -> np.ndarray:
    """(H, W, 3): with these `odds` a piece of a photo, and else a colour or a gradient."""
    if random.random() < odds:
        return piece(width, height).astype(np.float32)
    first = colour(random)
    second = colour(random) if random.random() < 0.25 else first
    return np.repeat(np.linspace(first, second, height)[:, None], width, 1).astype(np.float32)


@cache
def _font(name: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), f"fonts/ttf/DejaVu{name}.ttf"), 64)


def print_mask(random: Random, width: int, height: int, box: np.ndarray) -> np.ndarray:
    """(H, W) from 0 to 1: a word in a wide `box`, or else a symbol or a letter."""
    x1, y1, x2, y2 = (box.clip(0, 1) * [width - 2, height - 2, width, height]).astype(int)
    x2, y2 = max(x2, x1 + 1), max(y2, y1 + 1)
    letters = min(round(1.4 * (x2 - x1) / (y2 - y1)), 24)
    text, font = "".join(random.choice(_LETTERS, max(letters, 1))), random.choice(_FONTS)
    if letters < 3 and random.random() < 0.8:
        text, font = random.choice(_SYMBOLS), _FONTS[0]
    page = Image.new("L", (80 * len(text) + 20, 90))
    ImageDraw.Draw(page).text((8, 4), text, 255, _font(font))
    mask = np.zeros((height, width), np.float32)
    mask[y1:y2, x1:x2] = np.asarray(page.crop(page.getbbox()).resize((x2 - x1, y2 - y1))) / 255
    return mask


def paint(canvas: np.ndarray, mask: np.ndarray, fill: np.ndarray) -> None:
    canvas += mask[..., None] * (fill - canvas)


def _centred(x: float, y: float, width: float, height: float) -> np.ndarray:
    return np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])


def _print_emblem(random: Random, canvas: np.ndarray, outline: np.ndarray) -> None:
    """Rims that follow the outline, and one mark in the middle or a column of them."""
    height, width = canvas.shape[:2]
    inner = 1.0
    for _ in range(random.integers(3)):
        inner *= random.uniform(0.72, 0.95)
        paint(
            canvas, _mask(outline, width, height, _centred(0.5, 0.5, inner, inner)), colour(random)
        )
    count = max(round(height / width), 1) if random.random() < 0.7 else 1
    are_discs = random.random() < (0.5 if count > 1 else 0.1)
    for place in (np.arange(count) + 0.5) / count:
        sides = inner * random.uniform(0.4, 0.8, 2) / [1, count]
        box = _centred(0.5, place, *sides)
        if are_discs:
            paint(canvas, _mask(_ellipse(random), width, height, box), colour(random))
        else:
            paint(canvas, print_mask(random, width, height, box), colour(random))


def _print_labels(random: Random, piece: PhotoPiece, canvas: np.ndarray) -> None:
    """Bands, patches and words."""
    height, width = canvas.shape[:2]
    band = _rectangle(random)
    if random.random() < 0.6:  # A cap or a seam.
        top = np.array([-0.1, -0.1, 1.1, random.uniform(0.05, 0.2)])
        paint(canvas, _mask(band, width, height, top), colour(random))
    for _ in range(random.integers(3)):
        box = _centred(0.5, random.uniform(0.3, 0.8), 1.2, random.uniform(0.1, 0.5))
        paint(canvas, _mask(band, width, height, box), _fill(random, piece, width, height, 0.25))
    for _ in range(random.integers(4)):
        box = _centred(*random.uniform(0.25, 0.75, 2), *random.uniform(0.15, (0.85, 0.45)))
        patch = (_ellipse, _rectangle, _blob)[random.integers(3)](random)
        paint(canvas, _mask(patch, width, height, box), _fill(random, piece, width, height, 0.55))
    for _ in range(random.integers(1, 6)):
        sides = random.uniform((0.3, 0.03), (0.9, 0.2)) * [1, min(width / height * 1.4, 1)]
        box = _centred(random.uniform(0.42, 0.58), random.uniform(0.15, 0.9), *sides)
        paint(canvas, print_mask(random, width, height, box), colour(random))


def _shade(random: Random, canvas: np.ndarray, is_round: bool) -> None:
    height, width = canvas.shape[:2]
    strength, cells = random.uniform(0, 0.15), int(random.integers(2, 9))
    light = 1 + strength * smooth_noise(random, width, height, cells)
    across = np.linspace(-1, 1, width, dtype=np.float32)
    if is_round:
        light *= 1 - random.uniform(0.1, 0.6) * across**2
        gleam = np.exp(-(((across - random.uniform(-0.6, 0.6)) / 0.08) ** 2))
        canvas += (random.uniform(0, 90) * gleam * (smooth_noise(random, width, height, 5) > 0))[
            ..., None
        ]
    elif random.random() < 0.3:  # The side of a box.
        light *= np.where(across * random.choice([-1, 1]) > random.uniform(0.5, 0.9), 0.6, 1)
    canvas *= light[..., None]


def draw_object(random: Random, piece: PhotoPiece) -> np.ndarray:
    """(H, W, 4) float32: RGB from 0 to 255, and opacity from 0 to 1."""
    shape, _, ratios = _OUTLINES[random.choice(len(_OUTLINES), p=[x[1] for x in _OUTLINES])]
    ratio = np.exp(random.uniform(*np.log(ratios)))
    width, height = (round(_SIDE * side / max(ratio, 1)) for side in (1, ratio))
    outline, style = shape(random), random.random()
    is_plain = style < (0.6 if shape is _blob else 0.12)
    canvas = _fill(random, piece, width, height, 0.75 if is_plain else 0.25)
    if not is_plain:
        if style < {_ellipse: 0.75, _polygon: 0.9, _rectangle: 0.4}.get(shape, 0):
            _print_emblem(random, canvas, outline)
        else:
            _print_labels(random, piece, canvas)
    _shade(random, canvas, is_round=shape is _vessel or (is_plain and random.random() < 0.5))
    opacity = _mask(outline, width, height, np.array([0.0, 0, 1, 1]))
    return np.dstack([canvas.clip(0, 255), opacity])
