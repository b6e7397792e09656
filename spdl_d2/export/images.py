"""The images that go with an export: the originals in `images/`, and drawings in `drawn/`."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import ExifTags, Image

from ..inference.draw import draw_boxes
from ..readers.images import UnreadableImage, read_image
from .folder import ExportFolder
from .labelled import LabelledImage

DRAWINGS = "drawn"
# What Ultralytics, CVAT and browsers all read, with Pillow's names for the content.
_COMMON_FORMATS = {
    ".jpg": ("JPEG", "MPO"),
    ".jpeg": ("JPEG", "MPO"),
    ".png": ("PNG",),
    ".bmp": ("BMP",),
    ".webp": ("WEBP",),
}
_JPEG_END = b"\xff\xd9"


def exported_stem(stem: str) -> str:
    """Ultralytics takes the last folder called "images" in a path for the twin of `labels/`."""
    *folders, last = stem.split("/")
    return "/".join([*("Images" if folder == "images" else folder for folder in folders), last])


def image_path(folder: ExportFolder, name: str, stem: str, source: Path | None) -> str:
    """Where in the export an image goes. One in an uncommon format becomes a PNG."""
    suffix = PurePosixPath(name).suffix
    path = f"images/{exported_stem(stem)}"
    is_there = source is not None and folder.holds(path + suffix, source)
    return path + (suffix if is_there or suffix.lower() in _COMMON_FORMATS else ".png")


def image_file(folder: ExportFolder, image: LabelledImage) -> str:
    return image_path(folder, image.name, image.stem, image.file)


def drawing_file(name: str) -> str:
    return f"{DRAWINGS}/{name}" + ("" if name.endswith(".jpg") else ".jpg")


def _reads_alike_everywhere(path: Path, image: LabelledImage) -> bool:
    """Whether other tools would see in this file the pixels that its boxes belong to."""
    try:
        with Image.open(path) as opened:
            if (
                opened.format not in _COMMON_FORMATS.get(path.suffix.lower(), ())
                or opened.size != (image.width, image.height)
                or opened.mode.startswith("I")  # 16 bits, which each tool scales in its own way.
                or opened.getexif().get(ExifTags.Base.Orientation, 1) != 1
            ):
                return False
            if opened.format not in _COMMON_FORMATS[".jpg"]:
                return True
        # Ultralytics rewrites a JPEG with any other ending: through a link, the user's original.
        with path.open("rb") as file:
            file.seek(-len(_JPEG_END), os.SEEK_END)
            return file.read() == _JPEG_END
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False  # Reading it will say why.


def _read_pixels(image: LabelledImage) -> np.ndarray:
    assert image.file is not None
    rgb = read_image(image.file)
    if rgb.shape[:2] != (image.height, image.width):
        now, then = f"{rgb.shape[1]} x {rgb.shape[0]}", f"{image.width} x {image.height}"
        raise UnreadableImage(image.file, f"it is {now} pixels, but its boxes are for {then}")
    return rgb


def write_image(folder: ExportFolder, image: LabelledImage, rgb: np.ndarray | None = None) -> None:
    """Put the image into `images/`. `rgb` is its pixels, if it is a frame and so has no file."""
    name = image_file(folder, image)
    if image.file and (
        folder.holds(name, image.file) or _reads_alike_everywhere(image.file, image)
    ):
        folder.link(name, image.file)
        return
    pixels = Image.fromarray(_read_pixels(image) if rgb is None else rgb)
    with folder.open(name) as file:
        pixels.save(file, _COMMON_FORMATS[PurePosixPath(name).suffix.lower()][0], quality=95)


def write_drawing(folder: ExportFolder, image: LabelledImage, classes: Sequence[str]) -> None:
    drawing = draw_boxes(_read_pixels(image), image.boxes, classes)
    with folder.open(drawing_file(image.name)) as file:
        drawing.save(file, "JPEG", quality=90)
