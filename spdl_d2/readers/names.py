"""What names mean: the image that a label file refers to, a class's spelling, a split."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from .images import IMAGE_SUFFIXES
from .listing import VIDEO_SUFFIXES

MAX_CLASSES = 2000
_LONGEST_SHOWN = 160  # Characters of a name in a message.
IMAGE_FOLDERS = {"images", "jpegimages", "image", "imgs", "img"}
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff\ud800-\udfff]")
_MISSING_VALUES = {"n/a", "n.a.", "nan", "null", "\\n", "-", "–", "—"}
# These two apply to a tag without its spaces, underscores and hyphens.
FAULT = (
    r"(?:defect(?:ive)?|damaged?|faulty?|flaw|anomal(?:y|ie|ous)|issue|crack|scratch|dent|rust"
    r"|disease|tumou?r|lesion|fracture|fire|finding|detection|animal|object)s?"
)
_NOTHING = re.compile(
    r"no|free|(?:empty|blank|none|nothing(?:t?here)?|backgrounds?|bg|neg(?:atives?)?|falsetrigger"
    r"|good|ok(?:ay)?|normal|pass(?:ed)?|healthy|intact|clean|pristine|conforming|accept(?:ed|able)"
    rf"|(?:no|non|not|without|un(?=d)){FAULT}(?:present|found|detected)?|{FAULT}(?:free|less))"
    # Such as "good parts", but not "good dog" or "empty shelf", which name a thing.
    r"(?:(?:image|img|photo|picture|frame|sample|example|case|part|piece|item|product|one)s?)?"
)
WORDS_FOR_UNKNOWN = {
    *("?", "??", "???", "na", "<na>", "#n/a", "unknown", "unsure", "not sure", "uncertain"),
    *("unclear", "unidentified", "unidentifiable", "unclassified", "don't know", "tbd"),
    *("unlabeled", "unlabelled", "untagged", "no cv result"),
}
_SPLIT_NAME = re.compile(
    r"(?:(?:seg|images?|imgs?|data)[ _-])?"
    r"(?:(?P<train>train(?:ing|val)?)|(?P<val>val(?:id|idation)?|dev|eval)"
    r"|(?P<test>test(?:ing)?|h[oe]ld[ _-]?out))"
    r"(?:[ _-]?(?:set|data|dataset|images?|imgs?|\d+))?"
)
# Label Studio puts eight hex digits before the name of an uploaded or downloaded file.
_UPLOAD_PREFIX = re.compile(r"(?<![^/\\])[0-9a-f]{8}(?:-|__)(?=[^/\\]*$)")


def tidy(name: str) -> str:
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", name)).split())


def class_key(name: str) -> str:
    """The same for spellings that differ only in case or spacing."""
    return tidy(unicodedata.normalize("NFKC", name)).casefold()


def class_spellings(names: Iterable[str]) -> dict[str, str]:
    """One spelling per `class_key`: the lower-case one if it occurs, else the most frequent."""
    counts: Counter[str] = Counter()
    for name, count in Counter(names).items():
        counts[tidy(name)] += count
    ranked = sorted(counts, key=lambda name: (name == name.lower(), counts[name], name))
    return {class_key(name): name for name in ranked if name}


def means_nothing(tag: str) -> bool:
    """Whether people write this tag for an image with nothing in it."""
    key = class_key(tag)
    return key in _MISSING_VALUES or bool(_NOTHING.fullmatch(re.sub(r"[ _-]", "", key)))


def means_unknown(tag: str) -> bool:
    """Whether people write this tag where they cannot say what an image shows."""
    return class_key(tag.replace("_", " ")) in WORDS_FOR_UNKNOWN


def names_no_class(tag: str) -> bool:
    return means_nothing(tag) or means_unknown(tag)


def _shortened(name: str) -> str:
    """A long name loses its middle, since paths differ at their ends."""
    half = _LONGEST_SHOWN // 2
    return name if len(name) <= _LONGEST_SHOWN else f"{name[:half]}...{name[-half:]}"


def quoted(names: Iterable[str], limit: int = 8) -> str:
    """'a', 'b' and 3 more."""
    names = list(names)
    shown = ", ".join(f"'{_shortened(name)}'" for name in names[:limit])
    return f"{shown} and {len(names) - limit} more" if len(names) > limit else shown


def split_role(name: str) -> str | None:
    """ "train", "val" or "test" for the ways in which those are spelled, such as "val2017"."""
    found = _SPLIT_NAME.fullmatch(name.strip().lower())
    return found and found.lastgroup


def _only_train_is_sorted(paths: Sequence[Sequence[str]], depth: int) -> bool:
    """Whether "train" holds nothing but several folders, and the folders beside it hold none."""
    below: dict[bool, set[tuple[str, ...]]] = {True: set(), False: set()}
    for path in paths:
        if len(path) > depth:
            below[split_role(path[depth]) == "train"].add(tuple(path[depth + 1 : depth + 2]))
    return len(below[True]) > 1 and () not in below[True] and below[False] == {()}


def split_depth(paths: Sequence[Sequence[str]]) -> int | None:
    """The level of folders that divides these images into splits, given each one's folders."""
    for depth in range(max(map(len, paths), default=0)):
        names = {path[depth].lower() for path in paths if len(path) > depth}
        roles = set(map(split_role, names - {"valid"} if "invalid" in names else names))
        is_first_choice = len({tuple(path[:depth]) for path in paths if len(path) > depth}) == 1
        if roles == {"train"} and is_first_choice:
            return depth
        if "train" in roles and is_first_choice and _only_train_is_sorted(paths, depth):
            return depth
        if roles & {"val", "test"} and ("train" in roles or is_first_choice):
            return depth
    return None


def image_id(name: str) -> str:
    """An image's relative path without its extension."""
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and dot + suffix.lower() in IMAGE_SUFFIXES else name


def is_video(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in VIDEO_SUFFIXES


def _parts(name: str) -> tuple[str, ...]:
    *folders, last = class_key(name).replace("\\", "/").split("/")
    return (*(part for part in folders if part not in ("", ".", "images", "jpegimages")), last)


def _loose(last: str) -> str:
    """Spreadsheets drop a number's leading zeros, and pandas may add ".0"."""
    number = image_id(last).removesuffix(".0")
    return number.lstrip("0") if number.isdecimal() else image_id(last)


def _url_path(name: str) -> str:
    """The file in an address such as https://host/a%20b.jpg?key=1 or /local-files/?d=a.jpg."""
    try:
        address = urlsplit(name)
    except ValueError:
        return name
    return parse_qs(address.query.replace("+", "%2B")).get("d", [unquote(address.path)])[0]


def _as_uploaded(last: str) -> str:
    """A file name as Django, and so Label Studio, stores an upload."""
    return re.sub(r"[^-\w.]", "", last.replace(" ", "_"))


class ImageIndex:
    """Finds an image whatever the name's case, slashes, extension, encoding or leading folders.

    Args:
        root: the images' folder.
        names: their paths relative to it.
    """

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self.root, self.names = root, names
        self._root_parts = _parts(f"{root.absolute().as_posix()}/")[:-1]
        self._exact = set(names)
        self._by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_whole: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_upload: dict[str, list[str]] = defaultdict(list)
        stems = set(map(image_id, names))
        for name in names:
            *folders, last = _parts(name)
            # A name without an extension means a video only if no photo has it.
            is_lone_video = is_video(name) and os.path.splitext(name)[0] not in stems
            bare = os.path.splitext(last)[0] if is_lone_video else last
            self._by_upload[image_id(_as_uploaded(last))].append(name)
            for spelling in {last, image_id(bare), _loose(bare)}:
                self._by_whole[(*folders, spelling)].append(name)
                for start in range(len(folders) + 1):
                    self._by_ending[(*folders[start:], spelling)].append(name)
        files = [*(key[-1] for key in self._by_whole), *self._by_upload]
        files += [re.sub("[%?]", "", file) for file in files]  # As `may_find` decodes an address.
        self._beginnings = {x.partition(".")[0].replace(" ", "").lstrip("0") for x in files}

    def may_find(self, name: str) -> bool:
        """A quick test for files with millions of names. False only if `name` cannot match."""
        if ("%" in name or "?" in name) and self.may_find(re.sub("[%?]", "", _url_path(name))):
            return True
        file = name.lower() if name.isascii() and name.isprintable() else class_key(name)
        if "/" in file or "\\" in file:
            file = file.rpartition("/")[2].rpartition("\\")[2]
        beginning = file.partition(".")[0].replace(" ", "")
        if beginning.lstrip("0") in self._beginnings:
            return True
        prefix = beginning[8:9] in ("-", "_") and _UPLOAD_PREFIX.match(beginning)
        return beginning[prefix.end() :].lstrip("0") in self._beginnings if prefix else False

    def _find_path(self, name: str) -> list[str]:
        if name in self._exact:
            return [name]
        *folders, last = _parts(name)
        for spelling in (last, image_id(last), _loose(last)):
            key = (*folders, spelling)
            found = self._by_whole.get(key) or self._by_ending.get(key)
            for start in range(1, len(key)):
                found = found or self._by_whole.get(key[start:])
            if found:  # "a.png" is that file, before it is the stem of a.png.jpg.
                return [x for x in found if found[1:] and _parts(x)[-1] == last] or found
        return []

    def _find_upload(self, name: str) -> list[str]:
        last = _parts(_UPLOAD_PREFIX.sub("", _url_path(name)))[-1]
        return self._find_path(last) or self._by_upload.get(image_id(last), [])

    def find(self, name: str) -> list[str]:
        """The images that `name` can mean; more than one if it is ambiguous."""
        found = self._find_path(name)
        if not found and re.search("[%?]", name):
            found = self._find_path(_url_path(name))
        if not found and "upload/" in name:
            found = self._find_path(_parts(_url_path(name))[-1]) or self._find_upload(name)
        return found

    def match(self, names: Iterable[str]) -> dict[str, list[str]]:
        """`find` for every name of a file.

        Dropping leading folders must not let `test/1.jpg` claim the image of `train/1.jpg`:
        where names in several folders lead to one image, only the likeliest folder counts.
        """
        found = {name: self.find(name) for name in names}
        # A date looks like an upload's prefix, so this is tried only where nothing else fits.
        if not any(found.values()) and all(map(_UPLOAD_PREFIX.search, found)):
            return {name: self._find_upload(name) for name in found}
        folders = {name: _parts(name)[:-1] for name, images in found.items() if images}
        hits = Counter(folders.values())
        claims = defaultdict(set)
        for name, images in found.items():
            if len(images) == 1:
                claims[images[0]].add(folders[name])
        for name, images in found.items():
            if len(images) == 1 and len(claims[images[0]]) > 1:
                own = (*self._root_parts, *_parts(images[0])[:-1])
                best = max(
                    sorted(claims[images[0]]),
                    key=lambda folder: (own[len(own) - len(folder) :] == folder, hits[folder]),
                )
                found[name] = images if folders[name] == best else []
        return found
