"""What an export's files are named after, so that no two images ever share one."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from ..readers.names import image_id

# These would break a line of a list of images, or be taken for the end of a folder's name.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029\\]|(?<![^/])\s|\s(?![^/])")
_LONGEST_NAME = 235  # In bytes. Disks allow 255, and an export adds numbers and extensions.
_READABLE_BYTES = 100  # Of a name that has to be replaced, this much is kept.
_FRAME_NUMBER = re.compile(r"_\d{6,}$")


def _key(name: str) -> str:
    """Names with one key are one file on macOS and Windows, where the export may be unpacked."""
    return unicodedata.normalize("NFC", name).casefold()


def _is_usable(stem: str) -> bool:
    last = stem.rpartition("/")[2]
    return not _UNSAFE.search(stem) and len(last.encode(errors="replace")) <= _LONGEST_NAME


def _replacement(readable: str, name: str) -> str:
    """`readable`, made safe and short, and then made unique with a digest of `name`."""
    folder, slash, last = _UNSAFE.sub("_", readable).rpartition("/")
    short = last.encode(errors="replace")[:_READABLE_BYTES].decode(errors="ignore")
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return f"{folder}{slash}{short}-{digest[:8]}"


class Stems:
    """The stem of each image and video, after which its files in an export are named.

    It is the name without its extension. Names that differ only in their extension keep it, and a
    name that would still clash or break a file gets a digest. Only these exceptions are stored.

    Args:
        images, videos: the relative paths of all that might be exported together.
    """

    def __init__(self, images: Collection[str], videos: Collection[str] = ()) -> None:
        self._unusual: dict[str, str] = {}
        names = Counter(map(_key, images))
        plain = Counter(_key(image_id(name)) for name in images)
        for name in images:
            short = image_id(name)
            stem = short if plain[_key(short)] == 1 else name
            # The files of b.png.jpg would be taken for those of b.png.
            is_ambiguous = names[_key(name)] > 1 or (short != name and _key(short) in names)
            if is_ambiguous or not _is_usable(stem):
                stem = _replacement(short, name)
            if stem != short:
                self._unusual[name] = stem

        # A video's frames must not be named like the frames that someone has saved beside it.
        taken = {
            _FRAME_NUMBER.sub("", key) for key in plain if videos and _FRAME_NUMBER.search(key)
        }
        shorts = {name: name.removesuffix(PurePosixPath(name).suffix) for name in videos}
        uses = Counter(map(_key, [*shorts.values(), *videos]))
        for name, short in shorts.items():
            is_free = uses[_key(short)] == 1 and _key(short) not in taken
            self._unusual[name] = (
                short if is_free and _is_usable(short) else _replacement(short, name)
            )

    def __getitem__(self, name: str) -> str:
        return self._unusual.get(name) or image_id(name)


def is_replaced(name: str, stem: str) -> bool:
    """Whether an image's name can no longer be told from its stem."""
    return stem not in (name, image_id(name))


def frame_stem(video_stem: str, number: int) -> str:
    return f"{video_stem}_{number:06}"


def class_folders(classes: Sequence[str]) -> list[str]:
    """A folder's name for each class: its own, if that can be one on every system."""
    uses, folders = Counter(map(_key, classes)), []
    for name in classes:
        safe = re.sub(r'[/:*?"<>|]|^\.|\.$', "_", name)
        is_usable = name and safe == name and uses[_key(name)] == 1 and _is_usable(name)
        folders.append(name if is_usable else _replacement(safe, name))
    return folders
