import io

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from spdl_d2.structures.boxes import NO_BOXES
from tests.helpers import write

GPS, SECRET = ExifTags.IFD.GPSInfo, b"my-back-garden"
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><exif:GPSLatitude>%b</exif:GPSLatitude></x:xmpmeta>'
    % SECRET
)
NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8))


def photo(kind, image=NOISE, orientation=1, **options):
    """A file's content, with `SECRET` wherever cameras and editors put a position."""
    exif, file, texts = Image.Exif(), io.BytesIO(), PngImagePlugin.PngInfo()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "Maker", orientation
    exif[GPS] = {1: "N", 2: (51.0, 30.0, 7.0), 18: SECRET.decode()}
    exif[ExifTags.IFD.Exif] = {0x9003: "2024:05:06 07:08:09", ExifTags.IFD.MakerNote: SECRET}
    texts.add_itxt("XML:com.adobe.xmp", XMP.decode())
    texts.add_text("Raw profile type exif", SECRET.decode())
    image.save(file, kind, exif=exif.tobytes(), xmp=XMP, pnginfo=texts, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jpg", photo("JPEG", icc_profile=b"profile")),
        ("progressive.jpg", photo("JPEG", progressive=True, restart_marker_blocks=1)),
        ("preview.jpg", photo("MPO", save_all=True, append_images=[NOISE])),
        ("motion.jpg", photo("JPEG") + b"ftypmp42" + SECRET),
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
    assert copy.getexif().get_ifd(ExifTags.IFD.Exif) == {0x9003: "2024:05:06 07:08:09"}
    export("yolo", {name: NO_BOXES}, keep_gps=True)
    assert path.read_bytes() == data == (tmp_path / "photos" / name).read_bytes()


@pytest.mark.parametrize("name", ["plain.jpg", "plain.png", "plain.webp", "plain.bmp"])
def test_a_photo_without_a_position_is_copied_as_it_is(export, tmp_path, name):
    exif, path = Image.Exif(), write(tmp_path / "photos" / name, b"")
    exif[ExifTags.Base.Artist] = "someone"
    NOISE.save(path, exif=exif)
    assert (export("yolo", {name: NO_BOXES}) / "images" / name).read_bytes() == path.read_bytes()


def test_what_is_encoded_anew_has_a_position_only_on_request(export, tmp_path):
    write(tmp_path / "photos/a.jpg", photo("JPEG", NOISE.transpose(2), orientation=6))
    found = {"a.jpg": NO_BOXES}
    out = export("yolo", found, draw=True)
    assert not any(SECRET in path.read_bytes() for path in out.rglob("*.jpg"))
    exif = Image.open(export("yolo", found, keep_gps=True) / "images/a.jpg").getexif()
    assert exif.get_ifd(GPS)[2] == (51, 30, 7) and ExifTags.Base.Orientation not in exif
