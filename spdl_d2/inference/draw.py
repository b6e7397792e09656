"""Boxes, masks and their captions drawn on an image."""

import colorsys
from collections.abc import Sequence

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from pycocotools import mask as coco_masks

from ..structures.boxes import ScoredBoxes, intersection_xyxy

TRACK_ID = "track_id"  # Among the extras of a frame's boxes: which of its video's objects each is.
_GOLDEN_RATIO = 0.618
_IGNORED_COLOUR = "#b0b0b0"
_MASK_OPACITY = 100  # Of 255.
_SMALLEST_FONT = 12
_FONTS_PER_SIDE = 45  # The image's longer side, in font sizes.
_PADDING = 2
_FARTHEST_ROWS = 4  # How far a caption may move from its box, in its own heights.


def class_colour(label: int) -> str:
    """Steps of the golden ratio around the hues keep neighbouring classes apart."""
    channels = colorsys.hsv_to_rgb(label * _GOLDEN_RATIO % 1, 0.75, 1)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def place_captions(
    boxes: np.ndarray, sizes: Sequence[tuple[int, int]], image_size: tuple[int, int]
) -> list[np.ndarray | None]:
    """An xyxy place for each box's caption, inside the image and off the earlier captions.

    Args:
        boxes: (N, 4) xyxy, the most important first.
        sizes: each caption's width and height.
        image_size: the image's width and height.

    Returns:
        None for a caption that finds no room near its box.
    """
    taken = np.zeros((0, 4), int)
    places: list[np.ndarray | None] = []
    for (x1, y1, x2, y2), size in zip(boxes.round().astype(int), sizes, strict=True):
        width, height = size
        # Above the box, inside it, below it, and then ever farther from its top edge.
        tops = [y1 - height, y1, y2 - height, y2]
        for rows in range(1, _FARTHEST_ROWS):
            tops += [y1 + rows * height, y1 - (rows + 1) * height]
        corners = np.array([(left, top) for top in tops for left in (x1, x2 - width)])
        corners = corners.clip(0, np.subtract(image_size, size))
        choices = np.hstack([corners, corners + size])
        free = (corners >= 0).all(axis=1) & ~intersection_xyxy(choices, taken).any(axis=1)
        places.append(choices[free][0] if free.any() else None)
        taken = np.concatenate([taken, choices[free][:1]])
    return places


def _caption(name: str, ending: str, font: ImageFont.FreeTypeFont, room: int) -> str:
    """The name is shortened until the caption is at most `room` pixels wide, if it can be."""
    caption = f"{name} {ending}"
    while len(name) > 1 and font.getlength(caption) > room:
        name = name[:-1]
        caption = f"{name}… {ending}"
    return caption


def _endings(found: ScoredBoxes) -> list[str]:
    """What follows each box's class in its caption."""
    return [
        (f"#{track} " if track else "")
        + ("(ignored)" if ignore else "✓" if sure else f"{score:.2f}")
        for track, ignore, sure, score in zip(
            found.extra(TRACK_ID), found.ignore, found.verified, found.scores, strict=True
        )
    ]


def draw_boxes(rgb: np.ndarray, found: ScoredBoxes, classes: Sequence[str]) -> Image.Image:
    """A copy of the (H, W, 3) image with the boxes on it.

    A verified box has a tick for a score, and a box to ignore is grey.
    """
    image = Image.fromarray(rgb)  # Pillow copies RGB pixels, which it stores in four bytes.
    found = found[np.argsort(-found.scores, kind="stable")]
    colours = [
        _IGNORED_COLOUR if ignore else class_colour(label)
        for label, ignore in zip(found.classes.tolist(), found.ignore, strict=True)
    ]
    font_size = max(_SMALLEST_FONT, max(image.size) // _FONTS_PER_SIDE)
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), font_size)
    draw = ImageDraw.Draw(image)

    for mask, colour in zip(found.masks, colours, strict=True):
        if mask:
            image.paste(colour, mask=Image.fromarray(coco_masks.decode(mask) * _MASK_OPACITY))
    for box, colour in zip(found.boxes[::-1].tolist(), colours[::-1], strict=True):
        draw.rectangle(box, outline=colour, width=font_size // 6)

    room = image.width - 2 * _PADDING
    captions = [
        _caption(classes[label], ending, font, room)
        for label, ending in zip(found.classes, _endings(found), strict=True)
    ]
    height = sum(font.getmetrics())
    sizes = [(int(font.getlength(caption)) + 2 * _PADDING, height) for caption in captions]
    places = place_captions(found.boxes, sizes, image.size)
    for caption, place, colour in zip(captions, places, colours, strict=True):
        if place is not None:
            left, top, right, bottom = place.tolist()
            draw.rectangle((left, top, right - 1, bottom - 1), fill=colour)
            draw.text((left + _PADDING, top), caption, "black", font)
    return image
