"""Images for the browser, as training saw them: upright and in 8-bit RGB, whatever the format."""

import io
import math
from collections.abc import Sequence

from PIL import Image

from ..readers.images import read_image

LONGEST_SIDES = {"small": 240, "medium": 1000, "full": 8192}
_QUALITY = 90


def as_jpeg(
    file: str,
    size: tuple[int, int],
    longest_side: int,
    white_level: float,
    crop: Sequence[float] | None = None,
) -> bytes:
    """
    Args:
        size: the image's width and height as displayed.
        crop: the xyxy part to show, in those pixels.
    """
    x1, y1, x2, y2 = crop or (0, 0, *size)
    if not (0 <= x1 < x2 <= size[0] and 0 <= y1 < y2 <= size[1]):
        raise ValueError("the crop is empty, or outside the image")
    scale = min(longest_side / max(x2 - x1, y2 - y1), 1)
    image = Image.fromarray(read_image(file, math.ceil(min(size) * scale), white_level))
    across, down = image.width / size[0], image.height / size[1]
    shown = max(round((x2 - x1) * scale), 1), max(round((y2 - y1) * scale), 1)
    part = x1 * across, y1 * down, min(x2 * across, image.width), min(y2 * down, image.height)
    encoded = io.BytesIO()
    image = image.resize(shown, box=part, reducing_gap=2)
    image.save(encoded, "JPEG", quality=_QUALITY, subsampling=0)  # Keeps coloured edges sharp.
    return encoded.getvalue()
