"""The keywords that photo tools (Lightroom, digiKam, Bridge, darktable) store with an image."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import cast

from bs4 import UnicodeDammit
from PIL import ImageFile, IptcImagePlugin

from ...errors import SpdlError
from ..images import UnreadableImage, open_image
from ..names import class_key, names_no_class, quoted
from .documents import Element, parse_xml, read_xml
from .labels import Label, Labels, Request
from .options import as_names

Keyword = tuple[str, ...]  # Its levels, from the top of its hierarchy down.
_SUBJECT = "{http://purl.org/dc/elements/1.1/}subject"
# Where tools keep whole hierarchies, and the mark between the levels.
_HIERARCHIES = {
    "hierarchicalSubject": "|",
    "CatalogSets": "|",
    "TagsList": "/",
    "LastKeywordXMP": "/",
}
_TOOLS_OWN = {"darktable", "_digikam_internal_tags_"}  # The tops of their own hierarchies.
# The levels under "darktable", for files that have them only as a flat list.
_DARKTABLES_WORDS = {"changed", "exported", "printed", "format", "style", "local-copy"}
_DARKTABLES_WORDS |= {"jpg", "jpeg", "png", "tif", "tiff", "dng", "cr2", "cr3", "nef", "arw", "raf"}
_IPTC_KEYWORDS = (2, 25)


def _levels(text: str, mark: str = "|") -> Keyword:
    return tuple(level.strip() for level in text.split(mark) if level.strip())


def _own_keywords(flat: Iterable[str], nested: Iterable[Keyword] = ()) -> list[Keyword]:
    """The user's keywords. The `flat` list repeats the levels of the `nested` ones."""
    keywords, words = list(filter(None, nested)), list(filter(None, map(_levels, flat)))
    keywords += [word for word in words if word[1:]]
    repeated = _DARKTABLES_WORDS.copy() if ("darktable",) in words else set()
    repeated |= {x for word in keywords for x in (*word, "/".join(word))}
    keywords += [word for word in words if not word[1:] and word[0] not in repeated]
    return [word for word in dict.fromkeys(keywords) if word[0].lower() not in _TOOLS_OWN]


def _xmp_keywords(xmp: Element) -> list[Keyword]:
    def texts(name: str) -> list[str]:
        return [item.text for item in xmp.findall(f".//{name}//{{*}}li") if item.text]

    nested = [_levels(x, mark) for name, mark in _HIERARCHIES.items() for x in texts("{*}" + name)]
    return _own_keywords(texts(_SUBJECT), nested)


def _keywords(path: Path) -> list[Keyword]:
    """From the first place that has any. Tools that write several leave the later ones stale."""
    for suffix in (".xmp", ".XMP"):
        for sidecar in (path.with_name(path.name + suffix), path.with_suffix(suffix)):
            if sidecar.is_file() and (keywords := _xmp_keywords(read_xml(sidecar))):
                return keywords
    with open_image(path) as image:
        if image.format == "PNG":
            image.load()  # Its text chunks may follow the pixels.
        packet = image.info.get("xmp")
        iptc = (IptcImagePlugin.getiptcinfo(cast(ImageFile.ImageFile, image)) or {}).get(
            _IPTC_KEYWORDS, []
        )
    if packet and (keywords := _xmp_keywords(parse_xml(packet.strip(b"\0 \r\n")))):
        return keywords
    words = filter(None, [iptc] if isinstance(iptc, bytes) else iptc)
    texts = [UnicodeDammit(word, ["utf-8", "windows-1252"]).unicode_markup for word in words]
    return _own_keywords(map(str, texts))


def _labels(
    keywords: Collection[Keyword], below: Mapping[str, set[str]], kept: Collection[str]
) -> list[Label]:
    """The lowest levels are the classes. A parent alone leaves the classes under it unknown.

    Args:
        keywords: of one image.
        below: all the levels under each parent, by its key.
        kept: the keys of the parents that are classes too.
    """
    levels = dict.fromkeys(level for word in keywords for level in word)
    labels = []
    for level in levels:
        under = below.get(class_key(level))
        if not under or class_key(level) in kept:
            labels.append(Label(level))
        elif under.isdisjoint(levels):
            labels += [Label(x, present=None) for x in sorted(under) if not names_no_class(x)]
    return labels


def read_keywords(request: Request) -> Labels:
    root = request.index.root
    labels, by_image = Labels(root, "keywords"), {}
    for name in request.index.names:
        try:
            by_image[name] = _keywords(root / name)
        except UnreadableImage as error:
            labels.skipped.append({"file": name, "reason": error.reason})
        except SyntaxError as error:
            labels.skipped.append({"file": name, "reason": f"its XMP is damaged ({error.msg})"})
    below: dict[str, set[str]] = defaultdict(set)
    for word in {word for keywords in by_image.values() for word in keywords}:
        for depth, level in enumerate(word[:-1], 1):
            below[class_key(level)].update(
                x for x in word[depth:] if class_key(x) != class_key(level)
            )
    kept = set(map(class_key, as_names(request.options.keep_tags)))
    labels.images = {name: _labels(words, below, kept) for name, words in by_image.items() if words}
    if not labels.images:
        raise SpdlError(
            f"No image in {root} has XMP or IPTC keywords. Have your photo tool write its "
            "keywords to the files, or to .xmp files beside them."
        )
    if parents := sorted(key for key, under in below.items() if under and key not in kept):
        labels.notes.append(
            f"Keywords with others under them are no classes: {quoted(parents)}. If one is, name "
            "it with --keep-tags."
        )
    labels.notes.append(
        "An image with no keywords is left out. To make it a negative, give it the keyword 'empty'."
    )
    return labels
