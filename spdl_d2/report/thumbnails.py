"""Small images for the report, with boxes as overlays in per cent."""

import base64
import io
from typing import Any

from PIL import Image

from ..boxes import ScoredBoxes
from ..data.images import UnreadableImage, read_image
from ..data.records import ImageRecord
from ..export.draw import class_colour

_SIDE = 260


def _data_url(record: ImageRecord) -> str | None:
    try:
        image = Image.fromarray(read_image(record.file_name, _SIDE))
    except UnreadableImage:  # A run stays useful after its images have moved.
        return None
    image.thumbnail((_SIDE, _SIDE))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=72)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def thumbnail(record: ImageRecord, found: ScoredBoxes, caption: str) -> dict[str, Any]:
    corners = (100 * found.boxes / record.scale).tolist()
    return {
        "name": record.name,
        "caption": caption,
        "url": _data_url(record),
        "aspect": record.width / record.height,
        "boxes": [
            {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "colour": class_colour(label)}
            for (x1, y1, x2, y2), label in zip(corners, found.classes.tolist(), strict=True)
        ],
    }
