"""Pixels of more than 8 bits, and the white level that brings them down to 8.

Cameras put 10, 12 or 14 bits into a 16-bit file without saying so. Stretching each image to its own
brightest pixel would make night look like day, so a whole set shares one white level.
Measurements such as temperatures have no black at zero, so each of those images is stretched.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

# An image by itself may just be dark, so it is not taken to have fewer bits than this.
FEWEST_BITS_ALONE = 12
OWN_RANGE = -1.0  # In place of a white level: each image is stretched over its own values.
_OUTLIERS = 0.1  # Per cent at either end of an image's values, such as dead pixels.
_NOISE = 0.05  # The share of its range by which an image of light may dip below zero.
_STRIP_PIXELS = 4_000_000  # Work in strips of this size needs little memory beside the image.


def strips(height: int, width: int, multiple: int = 1) -> list[slice]:
    """Ranges of rows that cover an image. All but the last have a `multiple` of rows."""
    rows = multiple * max(1, _STRIP_PIXELS // (width * multiple))
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]


def _ppm_maximum(image: Image.Image) -> int:
    """The largest value that a PGM or PPM file declares, where Pillow has to scale by it."""
    if image.format != "PPM" or not (tiles := getattr(image, "tile", None)):
        return 0
    return tiles[0][3][-1] if tiles[0][0] in ("ppm", "ppm_plain") else 0


def has_deep_colour(image: Image.Image) -> bool:
    """Whether an opened, not yet decoded PNG or PPM has 16-bit colour. Pillow keeps half."""
    if image.mode not in ("RGB", "RGBA") or not (tiles := getattr(image, "tile", None)):
        return False
    return _ppm_maximum(image) == 2**16 - 1 or (image.format == "PNG" and ";16" in tiles[0][3])


def has_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def declared_white(image: Image.Image) -> float:
    """The white level, if an opened, not yet decoded file settles it; otherwise 0."""
    # Pillow scales a PGM file from its own maximum to 16 bits.
    return 2**16 - 1 if has_deep_grey(image) and _ppm_maximum(image) else 0


def read_deep_colour(path: Path | str) -> np.ndarray:
    """(H, W, 3 or 4) uint16 RGB or RGBA, as stored."""
    import cv2  # Slow to import.

    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None or values.ndim != 3:
        raise ValueError("its 16-bit colour cannot be decoded")
    values[..., [0, 2]] = values[..., [2, 0]]
    return values


def brightest(values: np.ndarray) -> float:
    """The largest finite value of (H, W) grey or (H, W, 3 or 4) colour, transparency aside."""
    shades = values[..., :3] if values.ndim == 3 else values
    finite = np.isfinite(shades) if shades.dtype.kind == "f" else True
    return float(shades.max(initial=0, where=finite))


def white_level_for(values: np.ndarray, fewest_bits: int = 8) -> float:
    """The top of the smallest usual range that holds all `values`."""
    peak = brightest(values)
    if values.dtype.kind == "f":  # From 0 to 1, if they allow it.
        return float(2 ** np.ceil(np.log2(max(peak, 1))))
    bits = max(int(peak).bit_length(), fewest_bits if values.itemsize == 2 else 8)
    return float(2 ** (bits + bits % 2) - 1)


def value_range(values: np.ndarray) -> tuple[float, float]:
    """The darkest and brightest of an even sample of the values, outliers and opacity aside."""
    step = 1 + int((values.size / _STRIP_PIXELS) ** 0.5)
    shades = (values[..., :3] if values.ndim == 3 else values)[::step, ::step]
    if not (shades := shades[np.isfinite(shades)].astype(float)).size:
        return 0, 0
    low, high = np.percentile(shades, [_OUTLIERS, 100 - _OUTLIERS], method="nearest")
    return (low, high) if low < high else (shades.min(), shades.max())


def are_measurements(ranges: Sequence[tuple[float, float]]) -> bool:
    """Whether any of these images goes below zero, or most never get darker than half their top."""
    are_narrow = [high / 2 < low < high for low, high in ranges]
    return any(low < -_NOISE * (high - low) for low, high in ranges) or (
        2 * sum(are_narrow) > len(ranges)
    )


def to_8_bits(values: np.ndarray, white_level: float) -> np.ndarray:
    """`values` as uint8. With a `white_level` of 0, they choose their own."""
    black, white = value_range(values) if white_level <= 0 else (0, white_level)
    if not white_level and not are_measurements([(black, white)]):
        black, white = 0, white_level_for(values, FEWEST_BITS_ALONE)
    scale = np.float32(255 / (white - black or 1))
    result = np.empty(values.shape, np.uint8)
    for rows in strips(*values.shape[:2]):
        scaled = (values[rows].astype(np.float32) - np.float32(black)) * scale
        result[rows] = np.nan_to_num(scaled).clip(0, 255).round()
    if values.shape[2:] == (4,):  # Opacity always fills its range.
        result[..., 3] = values[..., 3] >> 8
    return result
