import io

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from spdl_d2.readers.images import capture_time, read_image
from spdl_d2.structures.boxes import NO_BOXES
from tests.helpers import write

GPS, SECRET, TAGS = ExifTags.IFD.GPSInfo, b"my-back-garden", ExifTags.Base
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><photoshop:City>%b</photoshop:City></x:xmpmeta>' % SECRET
)
HARMLESS = {
    TAGS.DateTimeOriginal: "2024:05:06 07:08:09",
    TAGS.OffsetTimeOriginal: "-03:30",
    TAGS.FNumber: 2.5,
}
NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8))


def photo(kind, image=NOISE, orientation=1, gps=True, **options):
    """A file's content, with `SECRET` wherever cameras and editors put a position."""
    exif, file, texts = Image.Exif(), io.BytesIO(), PngImagePlugin.PngInfo()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "Maker", orientation
    exif.update({TAGS.ImageDescription: SECRET.decode(), TAGS.XPComment: SECRET})
    exif[ExifTags.IFD.Exif] = HARMLESS | {TAGS.UserComment: SECRET, TAGS.MakerNote: SECRET}
    if gps:
        exif[GPS] = {1: "N", 2: (51.0, 30.0, 7.0), 18: SECRET.decode()}
    texts.add_text("Comment", SECRET.decode())
    texts.add_itxt("XML:com.adobe.xmp", XMP.decode())
    texts.add_text("Raw profile type exif", SECRET.decode())
    image.save(file, kind, exif=exif.tobytes(), xmp=XMP, pnginfo=texts, comment=SECRET, **options)
    return file.getvalue()


def with_thumbnails(jpeg):
    """One follows the head of the JFIF block, and one the fields of the EXIF block."""
    for start in (b"JFIF\0", b"Exif\0\0"):
        place = jpeg.index(start) - 2
        end = place + int.from_bytes(jpeg[place : place + 2])
        size = (end - place + len(SECRET)).to_bytes(2)
        jpeg = jpeg[:place] + size + jpeg[place + 2 : end] + SECRET + jpeg[end:]
    return jpeg


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jpg", photo("JPEG", icc_profile=b"profile")),
        ("progressive.jpg", photo("JPEG", progressive=True, restart_marker_blocks=1)),
        ("preview.jpg", photo("MPO", save_all=True, append_images=[NOISE])),
        ("motion.jpg", photo("JPEG") + b"ftypmp42" + SECRET),
        ("no_gps.jpg", photo("JPEG", gps=False)),
        ("thumbnails.jpg", with_thumbnails(photo("JPEG", gps=False))),
        ("a.png", photo("PNG")),
        ("a.webp", photo("WEBP")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_copy_loses_its_position_but_no_pixel(export, tmp_path, name, data):
    original = Image.open(write(tmp_path / "photos" / name, data))
    path = export("yolo", {name: NO_BOXES}) / "images" / name
    copy = Image.open(path)
    assert SECRET not in path.read_bytes() and GPS not in copy.getexif()
    assert copy.tobytes() == original.tobytes()
    assert copy.info.get("icc_profile") == original.info.get("icc_profile")
    assert (
        copy.getexif().get_ifd(ExifTags.IFD.Exif) == HARMLESS
        and copy.getexif()[TAGS.Make] == "Maker"
    )
    export("yolo", {name: NO_BOXES}, keep_gps=True)
    assert path.read_bytes() == data == (tmp_path / "photos" / name).read_bytes()


@pytest.mark.parametrize("name", ["plain.jpg", "plain.png", "plain.webp", "plain.bmp"])
def test_a_photo_without_metadata_is_copied_as_it_is(export, tmp_path, name):
    NOISE.save(path := write(tmp_path / "photos" / name, b""))
    assert (export("yolo", {name: NO_BOXES}) / "images" / name).read_bytes() == path.read_bytes()


def test_what_is_encoded_anew_has_a_position_only_on_request(export, tmp_path):
    write(tmp_path / "photos/a.jpg", photo("JPEG", NOISE.transpose(2), orientation=6))
    found = {"a.jpg": NO_BOXES}
    out = export("yolo", found, draw=True)
    assert not any(SECRET in path.read_bytes() for path in out.rglob("*.jpg"))
    exif = Image.open(export("yolo", found, keep_gps=True) / "images/a.jpg").getexif()
    assert exif.get_ifd(GPS)[2] == (51, 30, 7) and ExifTags.Base.Orientation not in exif


@pytest.mark.parametrize(
    ("name", "data", "copy"),
    [
        ("a.jpg", photo("JPEG", NOISE.transpose(2), orientation=6), "a.jpg"),
        ("a.heic", photo("HEIF"), "a.png"),
    ],
    ids=["turned", "heic"],
)
def test_what_is_encoded_anew_keeps_its_time_of_capture(export, tmp_path, name, data, copy):
    write(tmp_path / "photos" / name, data)
    path = export("yolo", {name: NO_BOXES}) / "images" / copy
    assert capture_time(path) == "2024-05-06T07:08:09-03:30" and SECRET not in path.read_bytes()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_opencv_sees_in_the_copy_of_a_transparent_image_what_we_saw(export, tmp_path, mode):
    image, path = NOISE.convert("RGBA"), write(tmp_path / "photos/a.png", b"")
    image.paste((0, 0, 0, 0), (0, 0, 16, 24))
    image.convert(mode).save(path)
    copy = cv2.imread(str(export("yolo", {"a.png": NO_BOXES}) / "images/a.png"))
    assert (copy[..., ::-1] == read_image(path)).all() and (copy[:, :16] == 255).all()
