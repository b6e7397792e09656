"""The keywords that photo tools (Lightroom, digiKam, Bridge, darktable) store with an image."""

import xml.etree.ElementTree as ET
from pathlib import Path
from typing import cast

from bs4 import UnicodeDammit
from PIL import ImageFile, IptcImagePlugin

from ...errors import SpdlError
from ..images import UnreadableImage, open_image
from .documents import read_xml
from .labels import Label, Labels, Request

_SUBJECTS = ".//{http://purl.org/dc/elements/1.1/}subject//{*}li"
_IPTC_KEYWORDS = (2, 25)


def _subjects(xmp: ET.Element) -> list[str]:
    return [item.text for item in xmp.findall(_SUBJECTS) if item.text]


def _keywords(path: Path) -> list[str]:
    """From the first place that has any. Tools that write several leave the later ones stale."""
    for suffix in (".xmp", ".XMP"):
        for sidecar in (path.with_name(path.name + suffix), path.with_suffix(suffix)):
            if sidecar.is_file() and (subjects := _subjects(read_xml(sidecar))):
                return subjects
    with open_image(path) as image:
        if image.format == "PNG":
            image.load()  # Its text chunks may follow the pixels.
        packet = image.info.get("xmp")
        iptc = (IptcImagePlugin.getiptcinfo(cast(ImageFile.ImageFile, image)) or {}).get(
            _IPTC_KEYWORDS, []
        )
    if packet and (subjects := _subjects(ET.fromstring(packet.strip(b"\0 \r\n")))):
        return subjects
    words = filter(None, [iptc] if isinstance(iptc, bytes) else iptc)
    return [str(UnicodeDammit(word, ["utf-8", "windows-1252"]).unicode_markup) for word in words]


def read_keywords(request: Request) -> Labels:
    root = request.index.root
    labels = Labels(root, "keywords")
    for name in request.index.names:
        try:
            keywords = _keywords(root / name)
        except UnreadableImage as error:
            labels.skipped.append({"file": name, "reason": error.reason})
        except ET.ParseError as error:
            labels.skipped.append({"file": name, "reason": f"its XMP is damaged ({error})"})
        else:
            if keywords:  # Of a hierarchy such as "Species|fox", the last level is the class.
                labels.add(name, [Label(word.rpartition("|")[2]) for word in keywords])
    if not labels.images:
        raise SpdlError(
            f"No image in {root} has XMP or IPTC keywords. Have your photo tool write its "
            "keywords to the files, or to .xmp files beside them."
        )
    labels.notes.append(
        "An image with no keywords is left out. To make it a negative, give it the keyword 'empty'."
    )
    return labels
