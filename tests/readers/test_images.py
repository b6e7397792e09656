import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from spdl_d2.modeling.inputs import InputResize
from spdl_d2.readers.images import UnreadableImage, displayed_size, find_images, read_image
from tests.helpers import write, write_image


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "expected"),
    [
        ("RGB", (200, 0, 0), "PNG", (200, 0, 0)),
        ("RGB", (200, 0, 0), "WEBP", (200, 0, 0)),
        ("RGB", (200, 0, 0), "AVIF", (200, 0, 0)),
        ("L", 90, "JPEG", (90, 90, 90)),
        ("CMYK", (0, 255, 255, 0), "JPEG", (255, 0, 0)),
        ("RGBA", (0, 0, 0, 0), "PNG", (255, 255, 255)),
        ("LA", (50, 255), "PNG", (50, 50, 50)),
    ],
)
def test_any_mode_reads_as_rgb_whatever_the_extension(tmp_path, mode, colour, kind, expected):
    Image.new(mode, (8, 6), colour).save(tmp_path / "a.jpg", kind)
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg"), np.full((6, 8, 3), expected), atol=3)


def test_16_bits_keep_their_shades(tmp_path):
    Image.fromarray(np.array([[0, 1000, 4000]], np.uint16)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, :, 0].tolist() == [0, 64, 255]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_exif_rotation_is_applied(tmp_path, kind):
    stored, exif = Image.new("RGB", (40, 20)), Image.Exif()
    stored.paste("white", (0, 0, 20, 20))
    exif[0x0112] = 6  # Displayed a quarter turn clockwise, so the left half is on top.
    stored.save(tmp_path / "a", kind, exif=exif)
    image = read_image(tmp_path / "a")
    assert displayed_size(tmp_path / "a") == (20, 40) == image.shape[1::-1]
    assert image[5, 10, 0] > 200 > image[35, 10, 0]


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    data = bytearray(write_image(tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", 30000, 30000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(UnreadableImage, match="limit of 250 megapixels"):
        read_image(write(tmp_path / "a.png", bytes(data)))


def test_finding_passes_over_litter_and_loops(tmp_path):
    for name in ("B (1).JPG", "x/a.webp", "x/._a.jpg", ".git/b.png", "notes.txt"):
        write(tmp_path / name, "")
    (tmp_path / "x/up").symlink_to(tmp_path)
    assert find_images(tmp_path) == ["B (1).JPG", "x/a.webp"]


@pytest.mark.parametrize(
    ("patches", "size", "frame"),
    [(12, (400, 300), (56, 42)), (12, (10000, 1), (168, 14)), (0, (500, 100), (994, 196))],
)
def test_frames_keep_the_shape_in_whole_cells(patches, size, frame):
    assert InputResize(14, patches, 600, 1000, False).input_size(*size) == frame
