"""Images as people have them, decoded to 8-bit RGB as a viewer would display them."""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ..errors import SpdlError
from ..utils.limits import MAX_PIXELS
from .listing import DRAWINGS_MARK as DRAWINGS_MARK
from .listing import Listing, list_folder

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif", ".ppm"}
    | {".pgm", ".heic", ".heif"}  # HEIC is listed so that it is named as skipped, not overlooked.
)
_QUARTER_TURNS = (5, 6, 7, 8)

if importlib.util.find_spec("PIL._avif") is None:  # conda-forge's Pillow is built without it.
    import pillow_avif  # noqa: F401


class UnreadableImage(SpdlError):
    def __init__(self, path: Path | str, reason: str) -> None:
        super().__init__(f"Cannot read the image {path}: {reason}.")
        self.reason = reason


@contextmanager
def open_image(path: Path | str) -> Iterator[Image.Image]:
    """Pillow's image. Any failure to open or decode it becomes an `UnreadableImage`."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        limit = min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))
        raise UnreadableImage(path, f"over the limit of {limit // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(path, "not in an image format that Pillow reads") from error
    except (OSError, ValueError, SyntaxError, RuntimeError, EOFError) as error:
        raise UnreadableImage(path, getattr(error, "strerror", None) or str(error)) from error


def displayed_size(path: Path | str) -> tuple[int, int]:
    """(width, height) after EXIF rotation."""
    with open_image(path) as image:
        stored = image.size
        if image.format == "TIFF":  # Pillow reports a TIFF's size already turned.
            return stored
        turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return (stored[1], stored[0]) if turned else stored


def read_image(path: Path | str, at_least: int | None = None) -> np.ndarray:
    """An (H, W, 3) RGB array.

    With `at_least`, a large JPEG may be decoded at a fraction of its size, which is much faster,
    as long as both sides keep that many pixels.
    """
    with open_image(path) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        return to_rgb(ImageOps.exif_transpose(image))


def to_rgb(image: Image.Image) -> np.ndarray:
    """An (H, W, 3) uint8 array, with any transparency laid over white."""
    if image.mode.startswith(("I", "F")):
        # Pillow would clip at 255. Cameras fill 10 to 16 bits, so stretch to the brightest pixel.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(min=0)
        image = Image.fromarray((values * (255 / (values.max() or 1))).round().astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.array(image.convert("RGB"))


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    return np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))


def images_in(listing: Listing) -> list[str]:
    return [name for name in listing.files if os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES]


def find_images(folder: Path) -> list[str]:
    """Sorted relative paths of the images at any depth.

    Hidden files, thumbnails, runs and exports are left out, unless `folder` is itself an export.
    """
    if not folder.is_dir():
        raise SpdlError(f"{folder} is not a folder. Give the folder that holds the images.")
    return images_in(list_folder(folder)) or images_in(list_folder(folder, named=True))
