"""The report's figures: an image inside the page, with boxes as overlays in per cent."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..readers.images import UnreadableImage, read_image
from ..runs.images import has_changed
from ..structures.records import ImageRecord

LARGE, SMALL = 640, 280  # The longer side, in pixels.
_JPEG_QUALITY = 70


@dataclass(frozen=True)
class Overlay:
    """One box. `style` is "model" or "true", and may add "marked" or "faint"."""

    box: Sequence[float] | np.ndarray  # xyxy, in the image's pixels.
    style: str
    text: str = ""


@dataclass(frozen=True)
class Figure:
    record: ImageRecord
    overlays: Sequence[Overlay]
    caption: str
    side: int = LARGE

    @property
    def is_outdated(self) -> bool:
        """Whether the file now holds another image, which the boxes do not fit."""
        return has_changed(self.record)

    @property
    def aspect(self) -> float:
        return self.record.width / self.record.height

    def place(self, overlay: Overlay) -> str:
        """The CSS that puts a box on the image."""
        x1, y1, x2, y2 = (100 * np.asarray(overlay.box) / self.record.scale).clip(0, 100)
        return f"left: {x1:.1f}%; top: {y1:.1f}%; width: {x2 - x1:.1f}%; height: {y2 - y1:.1f}%"

    def data_url(self) -> str | None:
        try:
            image = Image.fromarray(read_image(self.record.file_name, self.side))
        except UnreadableImage:  # A run stays useful after its images have moved.
            return None
        image.thumbnail((self.side, self.side))
        encoded = io.BytesIO()
        image.save(encoded, "JPEG", quality=_JPEG_QUALITY)
        return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def overlays(boxes: np.ndarray, style: str) -> list[Overlay]:
    return [Overlay(box, style) for box in boxes]
