"""Boxes drawn on images."""

import colorsys
from collections.abc import Sequence

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from ..boxes import ScoredBoxes


def class_colour(label: int) -> str:
    """Steps of the golden ratio around the hues keep neighbouring classes apart."""
    channels = colorsys.hsv_to_rgb(label * 0.618 % 1, 0.75, 1)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def draw_boxes(rgb: np.ndarray, found: ScoredBoxes, classes: Sequence[str]) -> Image.Image:
    image = Image.fromarray(rgb)
    size = max(12, max(image.size) // 45)
    draw = ImageDraw.Draw(image)
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), size)
    for row in np.argsort(found.scores):
        box, label = found.boxes[row].tolist(), int(found.classes[row])
        text, corner = f"{classes[label]} {found.scores[row]:.2f}", (box[0] + 2, box[1])
        draw.rectangle(box, outline=class_colour(label), width=size // 6)
        x1, _, x2, y2 = draw.textbbox(corner, text, font)
        draw.rectangle((x1 - 2, box[1], x2 + 2, y2 + 2), fill=class_colour(label))
        draw.text(corner, text, "black", font)
    return image
