"""Taking the GPS position out of an image file, without touching its compressed pixels.

A position can stand in EXIF, in XMP, in a maker's own data, and in a preview or a video after the
image's end. So a block is kept only if it is needed to show the image, or is known to hold none.
"""

import re
import struct
import zlib

from PIL import ExifTags, Image

_LOCATION_WORDS = re.compile(rb"gps|latitude|longitude|location", re.I)
_EXIF_START = b"Exif\0\0"
_XMP_START = b"http://ns.adobe.com/xap/1.0/\0"
# Those that hold copies of other metadata: XMP, IPTC, Photoshop's resources and DNG's private data.
_NESTING_TAGS = (700, 33723, 34377, 50740)

_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # The others occur within the pixels.
_JPEG_END, _JPEG_COMMENT, _JPEG_APPS = 0xD9, 0xFE, range(0xE0, 0xF0)
_JPEG_COLOUR_BLOCKS = (b"JFIF\0", b"ICC_PROFILE\0", b"Adobe")
_JPEG_LONGEST_BLOCK = 2**16 - 3
_PNG_CHUNKS_TO_SHOW = {
    *(b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"bKGD", b"pHYs", b"sBIT", b"tIME"),
    *(b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"acTL", b"fcTL", b"fdAT"),
}
_WEBP_CHUNKS_TO_SHOW = {b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP"}
_WEBP_FLAGS = {b"EXIF": 0x08, b"XMP ": 0x04}  # In the chunk VP8X: that the file has such a chunk.


def _clean_exif(block: bytes) -> bytes:
    """The block itself if it gives no position. Otherwise what else it says, or else nothing."""
    try:
        exif = Image.Exif()
        exif.load(block)
        doubtful = [tag for tag in (ExifTags.IFD.GPSInfo, *_NESTING_TAGS) if tag in exif]
        details = exif.get_ifd(ExifTags.IFD.Exif)
        if not (doubtful or ExifTags.IFD.MakerNote in details or _LOCATION_WORDS.search(block)):
            return block
        for tag in doubtful:
            del exif[tag]
        for tag in (ExifTags.IFD.MakerNote, ExifTags.Base.UserComment):
            details.pop(tag, None)
        cleaned = exif.tobytes()
    except Exception:  # Damage can surface as nearly any error.
        return b""
    if _LOCATION_WORDS.search(cleaned):
        return b""
    return cleaned if block.startswith(_EXIF_START) else cleaned.removeprefix(_EXIF_START)


def _clean_text(block: bytes) -> bytes:
    return b"" if _LOCATION_WORDS.search(block) else block


def _clean_jpeg(data: bytes) -> bytes:
    parts, place = [data[:2]], 2
    while match := _JPEG_MARKER.search(data, place):
        parts.append(data[place : match.start()])
        if (kind := match[0][1]) == _JPEG_END:
            return b"".join([*parts, match[0]])
        place = match.end() + max(2, int.from_bytes(data[match.end() : match.end() + 2]))
        block = data[match.end() + 2 : place]
        if kind in _JPEG_APPS or kind == _JPEG_COMMENT:
            if block.startswith(_EXIF_START):
                block = _clean_exif(block)
            elif block.startswith(_XMP_START) or kind == _JPEG_COMMENT:
                block = _clean_text(block)
            elif not block.startswith(_JPEG_COLOUR_BLOCKS):
                continue
        if 0 < len(block) <= _JPEG_LONGEST_BLOCK:
            parts.append(match[0] + (len(block) + 2).to_bytes(2) + block)
    raise ValueError("it has no end")


def _clean_png(data: bytes) -> bytes:
    parts, place, kind = [data[:8]], 8, b""
    while kind != b"IEND":
        size, kind = struct.unpack_from(">I4s", data, place)
        start, place = place, place + size + 12
        if (
            kind in _PNG_CHUNKS_TO_SHOW
            or (
                kind == b"tEXt"
                and not data.startswith(b"Raw profile", start + 8)  # EXIF, in hexadecimal.
                and _clean_text(data[start:place])
            )
        ):
            parts.append(data[start:place])
        elif kind == b"eXIf" and (block := _clean_exif(data[start + 8 : place - 4])):
            checksum = zlib.crc32(kind + block)
            parts.append(len(block).to_bytes(4) + kind + block + checksum.to_bytes(4))
    return b"".join(parts)


def _clean_webp(data: bytes) -> bytes:
    body, place, end = bytearray(b"WEBP"), 12, 8 + int.from_bytes(data[4:8], "little")
    while place < end:
        kind, size = struct.unpack_from("<4sI", data, place)
        block, place = data[place + 8 : place + 8 + size], place + 8 + size + size % 2
        if kind not in _WEBP_CHUNKS_TO_SHOW:
            clean = {b"EXIF": _clean_exif, b"XMP ": _clean_text}.get(kind)
            block = clean(block) if clean else b""
        if block:
            body += struct.pack("<4sI", kind, len(block)) + block + b"\0" * (len(block) % 2)
        elif body[4:8] == b"VP8X":
            body[12] &= ~_WEBP_FLAGS.get(kind, 0)
    return b"RIFF" + len(body).to_bytes(4, "little") + body


def without_location(data: bytes, kind: str) -> bytes | None:
    """A file's content without its position, or None if its structure is damaged.

    Args:
        kind: Pillow's name for its format: "JPEG", "MPO", "PNG", "WEBP" or "BMP".
    """
    cleaners = {"JPEG": _clean_jpeg, "MPO": _clean_jpeg, "PNG": _clean_png, "WEBP": _clean_webp}
    try:
        return data if kind == "BMP" else cleaners[kind](data)  # BMP has no metadata.
    except (ValueError, struct.error):
        return None
