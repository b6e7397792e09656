"""Matching the names in a label file to images on disk, and to one spelling per class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from .images import IMAGE_SUFFIXES

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
_IMAGE_FOLDERS = {"images", "jpegimages"}


def tidy(name: str) -> str:
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", name)).split())


def class_key(name: str) -> str:
    return tidy(unicodedata.normalize("NFKC", name)).casefold()


def class_spellings(names: Iterable[str]) -> dict[str, str]:
    """One spelling per `class_key`: the lower-case one if it occurs, else the most frequent."""
    counts = Counter(map(tidy, names))
    ranked = sorted(counts, key=lambda name: (name == name.lower(), counts[name], name))
    return {class_key(name): name for name in ranked if name}


def image_id(name: str) -> str:
    """An image's relative path without its extension."""
    path = PurePosixPath(name)
    return str(path.with_suffix("")) if path.suffix.lower() in IMAGE_SUFFIXES else name


def _parts(name: str) -> tuple[str, ...]:
    *folders, last = class_key(name).replace("\\", "/").split("/")
    return (*(part for part in folders if part not in ("", ".", *_IMAGE_FOLDERS)), last)


def _loose(last: str) -> str:
    stem = image_id(last)
    return stem.lstrip("0") if stem.isdecimal() else stem  # Spreadsheets drop leading zeros.


class ImageIndex:
    """Finds an image whatever the name's case, slashes, extension or leading folders."""

    def __init__(self, root: Path, images: Sequence[str]) -> None:
        self._root = _parts(f"{root.absolute().as_posix()}/")[:-1]
        self._exact = set(images)
        self._by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_whole: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in images:
            *folders, last = _parts(name)
            for spelling in {last, image_id(last), _loose(last)}:
                self._by_whole[(*folders, spelling)].append(name)
                for start in range(len(folders) + 1):
                    self._by_ending[(*folders[start:], spelling)].append(name)

    def find(self, name: str) -> list[str]:
        """The images that `name` can mean; more than one if it is ambiguous."""
        if name in self._exact:
            return [name]
        *folders, last = _parts(name)
        for spelling in (last, image_id(last), _loose(last)):
            key = (*folders, spelling)
            found = self._by_whole.get(key) or self._by_ending.get(key)
            for start in range(1, len(key)):
                found = found or self._by_whole.get(key[start:])
            if found:
                return found
        return []

    def match(self, names: Iterable[str]) -> dict[str, list[str]]:
        """`find` for every name of a file.

        Dropping leading folders must not let `test/1.jpg` claim the image of `train/1.jpg`:
        where names in several folders lead to one image, only the likeliest folder counts.
        """
        found = {name: self.find(name) for name in names}
        hits = Counter(_parts(name)[:-1] for name, images in found.items() if images)
        claims = defaultdict(set)
        for name, images in found.items():
            if len(images) == 1:
                claims[images[0]].add(_parts(name)[:-1])
        for name, images in found.items():
            if len(images) == 1 and len(claims[images[0]]) > 1:
                own = (*self._root, *_parts(images[0])[:-1])
                best = max(
                    sorted(claims[images[0]]),
                    key=lambda folder: (own[len(own) - len(folder) :] == folder, hits[folder]),
                )
                found[name] = images if _parts(name)[:-1] == best else []
        return found
