"""Taking the metadata out of an image file, without touching its compressed pixels.

A position can stand in any text, in a maker's own data, in a preview, and in a video after the
image's end. So only the blocks that show the image are kept, and a few harmless EXIF fields are
written anew.
"""

import re
import struct
import zlib
from contextlib import suppress
from datetime import datetime
from numbers import Real
from pathlib import Path

from PIL import ExifTags, Image

from ..readers.images import capture_time, open_image

_TAGS = ExifTags.Base
_CAMERA = (_TAGS.Make, _TAGS.Model)
_EXPOSURE = (
    *(_TAGS.ExposureTime, _TAGS.FNumber, _TAGS.ISOSpeedRatings, _TAGS.Flash),
    *(_TAGS.FocalLength, _TAGS.FocalLengthIn35mmFilm, _TAGS.ColorSpace),
)
_EXIF_START = b"Exif\0\0"

_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # The others occur within the pixels.
_JPEG_END, _JPEG_METADATA = 0xD9, {*range(0xE0, 0xF0), 0xFE}
_JFIF, _JFIF_HEAD = (0xE0, b"JFIF\0"), 12  # After its head come a preview's size and pixels.
_JPEG_COLOUR_BLOCKS = dict([_JFIF, (0xE2, b"ICC_PROFILE\0"), (0xEE, b"Adobe")])
_PNG_CHUNKS_TO_SHOW = {
    *(b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"bKGD", b"pHYs", b"sBIT"),
    *(b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"acTL", b"fcTL", b"fdAT"),
}
_WEBP_CHUNKS_TO_SHOW = {b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP"}
_WEBP_FLAGS = {b"EXIF": 0x08, b"XMP ": 0x04}  # In the chunk VP8X: that the file has such a chunk.
_LONGEST_NAME = 64  # Of a camera's maker or model.


def harmless_exif(path: Path, keep_gps: bool = False) -> bytes:
    """A photo's time of capture, camera and exposure as an EXIF block; empty if it gives none."""
    kept, details = Image.Exif(), {}
    if time := capture_time(path):
        taken = datetime.fromisoformat(time)
        details[_TAGS.DateTimeOriginal] = taken.strftime("%Y:%m:%d %H:%M:%S")
        if zone := taken.strftime("%z"):
            details[_TAGS.OffsetTimeOriginal] = f"{zone[:3]}:{zone[3:5]}"
    with open_image(path) as image, suppress(Exception):  # Damage can surface as nearly any error.
        exif = image.getexif()
        kept.update({x: exif[x][:_LONGEST_NAME] for x in _CAMERA if isinstance(exif.get(x), str)})
        given = exif.get_ifd(ExifTags.IFD.Exif)
        details |= {x: given[x] for x in _EXPOSURE if isinstance(given.get(x), Real)}
        if keep_gps and (position := exif.get_ifd(ExifTags.IFD.GPSInfo)):
            kept[ExifTags.IFD.GPSInfo] = position
    if details:
        kept[ExifTags.IFD.Exif] = details
    with suppress(struct.error, TypeError, ValueError):  # A number that its field cannot hold.
        return kept.tobytes() if kept else b""
    return b""


def _clean_jpeg(data: bytes, exif: bytes) -> bytes:
    parts, place = [data[:2]], 2
    while match := _JPEG_MARKER.search(data, place):
        parts.append(data[place : match.start()])
        if (kind := match[0][1]) == _JPEG_END:
            return b"".join([*parts, match[0]])
        place = match.end() + max(2, int.from_bytes(data[match.end() : match.end() + 2]))
        block = data[match.end() + 2 : place]
        if kind in _JPEG_METADATA:
            if block.startswith(_EXIF_START):
                block, exif = exif, b""
            elif (kind, block[:5]) == _JFIF:
                block = block[:_JFIF_HEAD] + b"\0\0"
            elif not block.startswith(_JPEG_COLOUR_BLOCKS.get(kind, ())):
                continue
        if block:
            parts.append(match[0] + (len(block) + 2).to_bytes(2) + block)
    raise ValueError("it has no end")


def _clean_png(data: bytes, exif: bytes) -> bytes:
    parts, place, kind = [data[:8]], 8, b""
    while kind != b"IEND":
        size, kind = struct.unpack_from(">I4s", data, place)
        start, place = place, place + size + 12
        if kind in _PNG_CHUNKS_TO_SHOW:
            parts.append(data[start:place])
        if kind == b"IHDR" and exif:
            chunk = b"eXIf" + exif.removeprefix(_EXIF_START)
            parts.append((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4))
    return b"".join(parts)


def _clean_webp(data: bytes, exif: bytes) -> bytes:
    body, place, end = bytearray(b"WEBP"), 12, 8 + int.from_bytes(data[4:8], "little")
    while place < end:
        kind, size = struct.unpack_from("<4sI", data, place)
        block, place = data[place + 8 : place + 8 + size], place + 8 + size + size % 2
        if kind not in _WEBP_CHUNKS_TO_SHOW:
            block = exif.removeprefix(_EXIF_START) if kind == b"EXIF" else b""
        if block:
            body += struct.pack("<4sI", kind, len(block)) + block + b"\0" * (len(block) % 2)
        elif body[4:8] == b"VP8X":
            body[12] &= ~_WEBP_FLAGS.get(kind, 0)
    return b"RIFF" + len(body).to_bytes(4, "little") + body


def without_metadata(path: Path, kind: str) -> bytes | None:
    """A file's content with only its `harmless_exif`, or None if its structure is damaged.

    Args:
        kind: Pillow's name for its format: "JPEG", "MPO", "PNG", "WEBP" or "BMP".
    """
    cleaners = {"JPEG": _clean_jpeg, "MPO": _clean_jpeg, "PNG": _clean_png, "WEBP": _clean_webp}
    data = path.read_bytes()
    try:  # BMP has no metadata.
        return data if kind == "BMP" else cleaners[kind](data, harmless_exif(path))
    except (ValueError, struct.error):
        return None
