import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from spdl_d2.modeling.inputs import InputResize
from spdl_d2.readers.images import (
    UnreadableImage,
    capture_time,
    displayed_size,
    find_images,
    find_white_level,
    read_image,
    unread_pages,
)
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


def write_deep(path, values, dtype=np.uint16):
    """One row of pixels, each a grey value or a (blue, green, red) triple."""
    cv2.imwrite(str(path), np.array([values], dtype))
    return path


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm"])
@pytest.mark.parametrize("bits", [12, 14, 16])
def test_deep_colour_reads_like_its_8_bit_twin(tmp_path, suffix, bits):
    twin = np.array([[0, 100, 200], [250, 30, 7]])
    path = write_deep(tmp_path / f"a.{suffix}", (twin[:, ::-1] * (2**bits - 1) / 255).round())
    assert read_image(path)[0].tolist() == twin.tolist()


def test_a_dim_deep_image_stays_dim(tmp_path):
    assert read_image(write_deep(tmp_path / "a.png", [0, 1000]))[0, :, 0].tolist() == [0, 62]
    floats = write_deep(tmp_path / "a.tif", [np.nan, -0.001, 0.2], np.float32)
    assert read_image(floats)[0, :, 0].tolist() == [0, 0, 51]
    declared = write(tmp_path / "a.pgm", b"P5 1 1 4095 " + struct.pack(">H", 161))
    assert read_image(declared)[0, 0, 0] == 10


@pytest.mark.parametrize(
    ("peaks", "white", "shades"),
    [((3000, 60000), 65535, [12, 233]), ((200, 1000), 1023, [50, 249])],
)
def test_a_set_shares_one_white_level(tmp_path, peaks, white, shades):
    files = [write_deep(tmp_path / f"{peak}.png", [peak]) for peak in peaks]
    others = [write_image(tmp_path / "plain.png"), write(tmp_path / "bad.png", "")]
    assert (find_white_level(files + others), find_white_level(others)) == (white, 0)
    assert [read_image(file, white_level=white)[0, 0, 0] for file in files] == shades


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize(
    ("mode", "kind"), [("L", "TIFF"), ("I;16", "TIFF"), ("RGBA", "TIFF"), ("I;16", "PNG")]
)
def test_every_orientation_gives_what_pillow_makes_of_a_png(tmp_path, mode, kind, turn):
    values, exif = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 4), Image.Exif()
    exif[0x0112] = turn
    Image.fromarray(values).save(tmp_path / "twin.png", exif=exif)
    stored = Image.fromarray(values * np.uint16(257) if mode == "I;16" else values).convert(mode)
    stored.save(tmp_path / "a", kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "twin.png"))
    assert read_image(tmp_path / "a")[..., 0].tolist() == np.asarray(expected).tolist()
    assert displayed_size(tmp_path / "a") == expected.size


def test_a_turned_tiff_of_deep_colour_is_turned_once(tmp_path):
    fields = {256: 2, 257: 1, 258: 16, 259: 1, 262: 2, 273: 8, 274: 8, 277: 3, 278: 1, 279: 12}
    data = struct.pack("<4sI6HH", b"II*\0", 20, 4095, 0, 0, 0, 0, 4095, len(fields))
    data += b"".join(struct.pack("<HHII", tag, 3, 1, x) for tag, x in fields.items()) + bytes(4)
    assert read_image(write(tmp_path / "a.tif", data)).tolist() == [[[0, 0, 255]], [[255, 0, 0]]]


SCENE = np.random.default_rng(0).integers(256, size=(6, 8, 5))
SCENE[0, :2] = [[0], [255]]
DEEP, GREY = (SCENE * 257).astype(np.uint16), SCENE[..., [0, 0, 0]]
INFRARED = {"photometric": "rgb", "extrasamples": ["unspecified"]}
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (
            DEEP[..., :3].transpose(2, 0, 1),
            {"photometric": "rgb", "planarconfig": "separate"},
            SCENE,
        ),
        (DEEP[..., :4], INFRARED, SCENE),
        (SCENE[..., :4].astype(np.uint8), INFRARED, SCENE),
        (DEEP[..., :4], BANDS, SCENE),
        (SCENE[..., :3].astype(np.uint8), BANDS, SCENE),
        (SCENE[..., :3] / 255, {"photometric": "rgb"}, SCENE),
        (~DEEP[..., 0], {"photometric": "miniswhite"}, GREY),
        ((SCENE[..., 0] / 10 - 40).astype(np.float32), {}, GREY),
        ((SCENE[..., 0] * 8 - 1000).astype(np.int16), {}, GREY),
        ((SCENE[..., 0] * 4 + 29000).astype(np.uint16), {}, GREY),
    ],
    ids=[
        *("planar", "infrared", "8-bit infrared", "four bands", "three bands", "float colour"),
        *("white is zero", "celsius", "signed", "centikelvin"),
    ],
)
def test_the_tiffs_of_instruments_show_their_scene(tmp_path, values, options, expected):
    tifffile.imwrite(path := tmp_path / "a.tif", values, compression="lzw", **options)
    assert (displayed_size(path), unread_pages(path)) == ((8, 6), "")
    for level in (0, find_white_level([path])):
        np.testing.assert_allclose(read_image(path, white_level=level), expected[..., :3], atol=1)


def test_bands_without_colours_are_not_guessed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP, **BANDS)
    with pytest.raises(UnreadableImage, match="it has 5 bands"):
        read_image(tmp_path / "a.tif")


def test_a_set_with_frost_stretches_its_warm_images_too(tmp_path):
    cold = write_deep(tmp_path / "cold.tif", [-20, -15, -10], np.float32)
    warm = write_deep(tmp_path / "warm.tif", [5, 10, 30], np.float32)
    level = find_white_level([cold, warm])
    assert read_image(warm, white_level=level)[0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize("start", [b"\x01\xf1".ljust(22), b"RECONYXH2\0".ljust(62)])
def test_a_camera_traps_time_is_in_its_maker_note(tmp_path, start):
    exif = Image.Exif()
    exif[0x8769] = {0x927C: start + struct.pack("<6H", 5, 10, 21, 3, 4, 2024)}
    Image.new("L", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    assert capture_time(tmp_path / "a.jpg") == "2024-03-04T21:10:05"


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("fields", "size"),
    [
        ([(0x0112, 3, 1, b"\6"), (0x011A, 2, 3, b"72")], (20, 40)),  # The resolution is text.
        ([(0x0112, 3, 1, b"\6"), (0x8769, 2, 2, b"x")], (20, 40)),  # So is an offset.
        ([(0x0112, 2, 3, b"up")], (40, 20)),
        (None, (40, 20)),
    ],
)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_mistyped_exif_is_no_obstacle(tmp_path, kind, fields, size):
    exif = b"not TIFF at all"
    if fields:
        entries = b"".join(struct.pack("<HHI4s", *field) for field in fields)
        exif = b"II*\0" + struct.pack("<IH", 8, len(fields)) + entries + bytes(4)
    Image.new("RGB", (40, 20)).save(tmp_path / "a", kind, exif=b"Exif\0\0" + exif)
    assert displayed_size(tmp_path / "a") == size == read_image(tmp_path / "a").shape[1::-1]
    assert capture_time(tmp_path / "a") == ""


@pytest.mark.parametrize(
    ("name", "said"), [("a.tif", "first of its 3 pages"), ("a.gif", "frames"), ("a.mpo", None)]
)
def test_further_pages_are_told_of(tmp_path, name, said):
    first, *others = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue", "green"))
    first.save(tmp_path / name)
    assert unread_pages(tmp_path / name) == ""
    first.save(tmp_path / name, save_all=True, append_images=others)
    assert said in unread_pages(tmp_path / name) if said else not unread_pages(tmp_path / name)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_huge_image_is_shrunk_strip_by_strip(tmp_path, monkeypatch, mode):
    pixels = np.random.default_rng(0).integers(256, size=(50, 60, 4), dtype=np.uint8)
    Image.fromarray(pixels).convert(mode).save(tmp_path / "a.png")
    whole = read_image(tmp_path / "a.png", 12)
    monkeypatch.setattr("spdl_d2.readers.images._HUGE_PIXELS", 1000)
    monkeypatch.setattr("spdl_d2.readers.deep_pixels._STRIP_PIXELS", 400)
    assert whole.shape == (50, 60, 3) and (read_image(tmp_path / "a.png") == whole).all()
    assert (read_image(tmp_path / "a.png", 12) == Image.fromarray(whole).reduce(4)).all()


def test_running_out_of_memory_costs_only_that_image(tmp_path, monkeypatch):
    path = write_image(tmp_path / "a.png")
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", lambda image: bytearray(2**60))
    with pytest.raises(UnreadableImage, match="not enough memory"):
        read_image(path)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_exif_rotation_is_applied(tmp_path, kind):
    stored, exif = Image.new("RGB", (40, 20)), Image.Exif()
    stored.paste("white", (0, 0, 20, 20))
    exif[0x0112] = 6  # Displayed a quarter turn clockwise, so the left half is on top.
    stored.save(tmp_path / "a", kind, exif=exif.tobytes() if kind == "HEIF" else exif)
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
