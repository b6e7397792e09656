"""The pictures that go with an export: copies in `images/`, drawings in `drawn/`, and `crops/`."""

from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from ..inference.draw import draw_boxes
from ..readers import deep_pixels
from ..readers.images import UnreadableImage, open_image, orientation, read_image
from .folder import ExportFolder
from .labelled import LabelledImage
from .metadata import harmless_exif, without_metadata
from .names import is_replaced

DRAWINGS, CROPS = "drawn", "crops"
# What Ultralytics, CVAT and browsers all read, with Pillow's names for the content.
_COMMON_FORMATS = {
    ".jpg": ("JPEG", "MPO"),
    ".jpeg": ("JPEG", "MPO"),
    ".png": ("PNG",),
    ".bmp": ("BMP",),
    ".webp": ("WEBP",),
}
_LONGEST_JPEG_SIDE = 65_500


def exported_stem(stem: str) -> str:
    """Ultralytics takes the last folder called "images" in a path for the twin of `labels/`."""
    *folders, last = stem.split("/")
    return "/".join([*("Images" if folder == "images" else folder for folder in folders), last])


def image_path(folder: ExportFolder, name: str, stem: str, source: Path | None) -> str:
    """Where in the export an image goes. One in an uncommon format becomes a PNG."""
    suffix = PurePosixPath(name).suffix
    path = f"images/{exported_stem(stem)}"
    is_there = source is not None and folder.is_users_file(path + suffix, source)
    return path + (suffix if is_there or suffix.lower() in _COMMON_FORMATS else ".png")


def image_file(folder: ExportFolder, image: LabelledImage) -> str:
    return image_path(folder, image.name, image.stem, image.file)


def drawing_file(name: str, stem: str) -> str:
    name = stem if is_replaced(name, stem) else name
    return f"{DRAWINGS}/{name}" + ("" if name.endswith(".jpg") else ".jpg")


def crop_file(image: LabelledImage, row: int, class_folders: Sequence[str]) -> str:
    """It ends in the box's number in its image, or in a video in its track's id."""
    number = image.track_ids[row] or row + 1
    return f"{CROPS}/{class_folders[image.boxes.classes[row]]}/{image.stem}_{number}.jpg"


def read_pixels(image: LabelledImage, white_level: float) -> np.ndarray:
    assert image.file is not None
    rgb = read_image(image.file, white_level=white_level)
    if rgb.shape[:2] != (image.height, image.width):
        now, then = f"{rgb.shape[1]} x {rgb.shape[0]}", f"{image.width} x {image.height}"
        raise UnreadableImage(image.file, f"it is {now} pixels, but its boxes are for {then}")
    return rgb


def copy_image(folder: ExportFolder, image: LabelledImage, keep_gps: bool) -> bool:
    """Copy the file into `images/`, if other tools would see in it the pixels that we see.

    Returns:
        Whether it is there now. If not, it has to be converted with `write_image`.
    """
    assert image.file is not None
    name = image_file(folder, image)
    if folder.is_users_file(name, image.file):
        return True
    with open_image(image.file) as opened:
        kind = opened.format or ""
        if (
            kind not in _COMMON_FORMATS.get(image.file.suffix.lower(), ())
            or opened.size != (image.width, image.height)
            # Each tool scales more than 8 bits in its own way.
            or deep_pixels.has_deep_grey(opened)
            or deep_pixels.has_deep_colour(opened)
            or orientation(opened) != 1
            or opened.has_transparency_data  # We lay it over white, and OpenCV drops it.
            or opened.mode == "CMYK"
        ):
            return False
        content = image.file.read_bytes() if keep_gps else without_metadata(image.file, kind)
    if content is None:
        return False
    with folder.open(name) as file:
        file.write(content)
    return True


def write_image(
    folder: ExportFolder, image: LabelledImage, rgb: np.ndarray, keep_gps: bool
) -> None:
    """Put the (H, W, 3) pixels of an image or a frame into `images/`."""
    name = image_file(folder, image)
    exif = harmless_exif(image.file, keep_gps) if image.file else b""
    kind = _COMMON_FORMATS[PurePosixPath(name).suffix.lower()][0]
    with folder.open(name) as file:
        Image.fromarray(rgb).save(file, kind, quality=95, exif=exif)


def _write_jpeg(folder: ExportFolder, name: str, picture: Image.Image, quality: int) -> None:
    picture.thumbnail((_LONGEST_JPEG_SIDE, _LONGEST_JPEG_SIDE))
    with folder.open(name) as file:
        picture.save(file, "JPEG", quality=quality)


def write_drawing(
    folder: ExportFolder, image: LabelledImage, rgb: np.ndarray, classes: Sequence[str]
) -> None:
    drawing = draw_boxes(rgb, image.boxes, classes)
    _write_jpeg(folder, drawing_file(image.name, image.stem), drawing, quality=90)


def write_crops(
    folder: ExportFolder, rgb: np.ndarray, crops: Iterable[tuple[str, np.ndarray]]
) -> None:
    """Each crop is a file's name and an xyxy box, which is widened to whole pixels."""
    size = np.array(rgb.shape[1::-1])
    for name, box in crops:
        x1, y1 = first = np.floor(box[:2]).clip(0, size - 1).astype(int)
        x2, y2 = np.ceil(box[2:]).clip(first + 1, size).astype(int)
        _write_jpeg(folder, name, Image.fromarray(rgb[y1:y2, x1:x2]), quality=95)
