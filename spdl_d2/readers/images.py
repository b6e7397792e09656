"""Images as people have them, decoded to 8-bit RGB as a viewer would display them."""

import importlib.util
import os
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError
from pillow_heif import register_heif_opener

from ..errors import SpdlError
from ..utils.limits import MAX_PIXELS
from . import deep_pixels, tiffs
from .listing import DRAWINGS_MARK as DRAWINGS_MARK
from .listing import Listing, list_folder

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif", ".ppm"}
    | {".pgm", ".heic", ".heif", ".hif"}
)
_DEEP_SUFFIXES = (".png", ".tif", ".tiff", ".ppm", ".pgm")  # These can hold more than 8 bits.
_WHITE_LEVEL_SAMPLE = 256  # Images.
_HUGE_PIXELS = 64_000_000  # Larger images are decoded one at a time, and shrunk where allowed.
_HUGE_MUTEX = threading.RLock()
NO_MEMORY = "there is not enough memory for it"
# What sets an image of each EXIF orientation upright.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = (5, 6, 7, 8)
# Reconyx's camera traps give the time only in their maker note: how that starts, and where it is.
_RECONYX_TIMES = {b"\x01\xf1": 22, b"RECONYXH2\0": 62}

if importlib.util.find_spec("PIL._avif") is None:  # conda-forge's Pillow is built without it.
    import pillow_avif  # noqa: F401
register_heif_opener()


class UnreadableImage(SpdlError):
    def __init__(self, path: Path | str, reason: str) -> None:
        super().__init__(f"Cannot read the image {path}: {reason}.")
        self.reason = reason


def alone_if_huge(width: int, height: int) -> AbstractContextManager[object]:
    """Only one thread at a time works on a huge image, so that memory does not grow with cores."""
    return _HUGE_MUTEX if width * height > _HUGE_PIXELS else nullcontext()


def _opened(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file)
    except UnidentifiedImageError:
        file.seek(0)
        if not tiffs.is_tiff(file.read(4)):
            raise
        file.seek(0)
        return tiffs.OtherTiff(file)


@contextmanager
def open_image(path: Path | str) -> Iterator[Image.Image]:
    """Pillow's image. Any failure to open or decode it becomes an `UnreadableImage`."""
    try:
        # Given a name, Pillow maps a plain TIFF into memory, and scrambles it if it is turned.
        with open(path, "rb") as file, _opened(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            with alone_if_huge(*image.size):
                yield image
    except SpdlError:
        raise
    except Image.DecompressionBombError as error:
        limit = min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))
        raise UnreadableImage(path, f"over the limit of {limit // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(path, "not in an image format that Pillow reads") from error
    except MemoryError as error:
        raise UnreadableImage(path, NO_MEMORY) from error
    except Exception as error:  # Damage can surface as nearly any error of a decoder's.
        raise UnreadableImage(path, getattr(error, "strerror", None) or str(error)) from error


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, from 1 to 8. Like viewers, it takes one that is damaged for 1."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
        return int(value) if value is not None and value in _TURNS else 1
    except (OSError, MemoryError):  # A PNG is decoded to find its EXIF data.
        raise
    except Exception:
        return 1


def upright(image: Image.Image) -> Image.Image:
    """The image turned as its EXIF data says."""
    image.load()  # Pillow turns a TIFF itself while loading it.
    return _turned(image, orientation(image))


def _turned(image: Image.Image, exif_orientation: int) -> Image.Image:
    return image.transpose(_TURNS[exif_orientation]) if exif_orientation in _TURNS else image


def displayed_size(path: Path | str) -> tuple[int, int]:
    """(width, height) after EXIF rotation."""
    with open_image(path) as image:
        stored = image.size
        if image.format == "TIFF":  # Pillow reports a TIFF's size already turned.
            return stored
        return (stored[1], stored[0]) if orientation(image) in _QUARTER_TURNS else stored


def read_image(path: Path | str, at_least: int | None = None, white_level: float = 0) -> np.ndarray:
    """An (H, W, 3) RGB array.

    Args:
        at_least: a large JPEG, or a huge image of any format, may be decoded at a fraction of its
            size, as long as both sides keep this many pixels.
        white_level: the value that is white if the image has more than 8 bits, as
            `find_white_level` gives it for a set. With 0, the image is judged by itself.
    """
    with open_image(path) as opened:
        if at_least and opened.format in ("JPEG", "MPO"):
            opened.draft(None, (at_least, at_least))
        white_level = deep_pixels.declared_white(opened) or white_level
        if (values := _deep_values(opened, path)) is None:
            opened.load()
            image = opened
        else:
            if values.dtype != np.uint8:
                values = deep_pixels.to_8_bits(values, white_level)
            image = Image.fromarray(values)
            del values
        turn = orientation(opened)  # It is 1 once Pillow has decoded a TIFF, and so turned it.
        if at_least and image.width * image.height > _HUGE_PIXELS:
            image = _reduced(image, max(1, min(image.size) // at_least))
        return to_rgb(_turned(image, turn))


def _deep_values(opened: Image.Image, path: Path | str) -> np.ndarray | None:
    """The values of an image whose bits or bands Pillow would spoil, and None for any other."""
    if tiffs.needs_tifffile(opened):
        return tiffs.read_tiff(path)
    if deep_pixels.has_deep_colour(opened):
        return deep_pixels.read_deep_colour(path)
    return np.asarray(opened) if deep_pixels.has_deep_grey(opened) else None


def _reduced(image: Image.Image, factor: int) -> Image.Image:
    """In RGB, and `factor` times smaller. No second image of the full size is made."""
    parts = [
        np.asarray(_flattened(image, rows).reduce(factor))
        for rows in deep_pixels.strips(image.height, image.width, factor)
    ]
    return Image.fromarray(np.concatenate(parts))


def _flattened(image: Image.Image, rows: slice) -> Image.Image:
    """These rows in RGB, with any transparency laid over white."""
    if rows.stop - rows.start < image.height:
        image = image.crop((0, rows.start, image.width, rows.stop))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def to_rgb(image: Image.Image, white_level: float = 0) -> np.ndarray:
    """An (H, W, 3) uint8 array, with any transparency laid over white. See `read_image`."""
    if deep_pixels.has_deep_grey(image):  # Pillow would clip it at 255.
        image = Image.fromarray(deep_pixels.to_8_bits(np.asarray(image), white_level))
    rgb = np.empty((image.height, image.width, 3), np.uint8)
    for rows in deep_pixels.strips(image.height, image.width):
        rgb[rows] = np.asarray(_flattened(image, rows))
    return rgb


def find_white_level(files: Sequence[Path | str]) -> float:
    """The one white level of a set's images of more than 8 bits, or 0 if it has none.

    It is found on an even sample, as the top of the smallest usual range that holds all its values.
    For measurements, such as temperatures, it is `deep_pixels.OWN_RANGE`.
    """
    possible = [file for file in files if os.fspath(file).lower().endswith(_DEEP_SUFFIXES)]
    level, ranges = 0.0, []
    for file in possible[:: 1 + len(possible) // _WHITE_LEVEL_SAMPLE]:
        with suppress(UnreadableImage), open_image(file) as image:
            values = None if deep_pixels.declared_white(image) else _deep_values(image, file)
            if values is not None and values.dtype != np.uint8:
                level = max(level, deep_pixels.white_level_for(values))
                ranges.append(deep_pixels.value_range(values))
    return deep_pixels.OWN_RANGE if deep_pixels.are_measurements(ranges) else level


def unread_pages(path: Path | str) -> str:
    """What to tell the user if the file has more pages or frames than its first; otherwise ""."""
    with suppress(UnreadableImage), open_image(path) as image:
        if image.format == "TIFF":
            # The lowest bit of this tag marks a thumbnail, or a smaller level of a pyramid.
            kinds = (x.getexif().get(254, 0) for x in ImageSequence.Iterator(image))
            if (pages := sum(not kind & 1 for kind in kinds)) > 1:
                return f"only the first of its {pages} pages is read; save each as a file"
        elif image.format != "MPO" and getattr(image, "is_animated", False):  # MPO: previews.
            return "only the first of its frames is read; save each as a file"
    return ""


def capture_time(path: Path | str) -> str:
    """When a photo was taken, in ISO 8601 and with its time zone if it gives one; otherwise ""."""
    tags = ExifTags.Base
    with suppress(UnreadableImage), open_image(path) as image:
        # Not the tag DateTime, which tells when the file was last edited.
        exif = {**image.getexif(), **image.getexif().get_ifd(ExifTags.IFD.Exif)}
        for tag, zone in (
            (tags.DateTimeOriginal, tags.OffsetTimeOriginal),
            (tags.DateTimeDigitized, tags.OffsetTimeDigitized),
        ):
            text, offset = (str(exif.get(key, "")).strip(" \0") for key in (tag, zone))
            for spelling in (text + offset, text):
                with suppress(ValueError):  # EXIF has colons in the date too.
                    date, _, time = spelling.partition(" ")
                    return datetime.fromisoformat(f"{date.replace(':', '-')} {time}").isoformat()
        for start, place in _RECONYX_TIMES.items():
            if (note := exif.get(tags.MakerNote, b"")).startswith(start):
                second, minute, hour, month, day, year = struct.unpack_from("<6H", note, place)
                return datetime(year, month, day, hour, minute, second).isoformat()
    return ""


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
