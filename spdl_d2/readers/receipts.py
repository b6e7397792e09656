"""The receipts of spdl's own exports: which files one wrote, and which boxes are a model's."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import SpdlError
from ..utils.files import file_digest, read_json, value_digest

EXPORT_RECEIPT = ".spdl-export"  # The digest of each file that an export wrote, by relative path.
VERIFIED_KEY = ".verified"  # In the receipt: the label files of the images that a person boxed.
RENAMED_KEY = ".renamed"  # In the receipt: the image of each file that is not named like it.
MODEL_KEY = ".model"  # In the receipt: by label file, each model-labelled image's `fingerprint`.
FINGERPRINT_KEY = "model_boxes"  # A COCO file has each image's fingerprint in itself.
# YOLO's lines have no room for a score. So a model's first number ends in these needless zeros,
# which change no value, go wherever the file is copied, and vanish when a tool saves it.
YOLO_MARK = "000"

Rows = Iterable[tuple[object, Iterable[Any]]]  # Each box's class and numbers, as a file has them.


def _rounded(value: Any) -> str:
    try:
        return f"{float(str(value).replace(',', '.')) + 0:.6g}"
    except ValueError:
        return str(value)


def fingerprint(rows: Rows) -> str:
    """The same for the same boxes of an image, in any order and however the numbers are spelled."""
    return value_digest(sorted([str(label), *map(_rounded, values)] for label, values in rows))[:12]


def read_receipt(folder: Path) -> dict[str, Any] | None:
    """Empty if the folder has no receipt, and None if it has one that does not say."""
    if not os.path.isfile(folder / EXPORT_RECEIPT):
        return {}
    try:
        receipt = read_json(folder / EXPORT_RECEIPT)
    except SpdlError:
        return None
    return receipt if receipt and isinstance(receipt, dict) else None


class _Entry(NamedTuple):
    digest: object
    is_verified: bool
    image: str | None
    fingerprints: frozenset[str]


def _entries(folder: Path) -> dict[Path, _Entry]:
    receipt = read_receipt(folder) or {}

    def part(key: str, kind: type) -> Any:
        return receipt[key] if isinstance(receipt.get(key), kind) else kind()

    verified = set(map(str, part(VERIFIED_KEY, list)))
    renamed, model = part(RENAMED_KEY, dict), part(MODEL_KEY, dict)
    return {
        folder / name: _Entry(
            digest,
            name in verified,
            str(renamed.get(name, "")) or None,
            frozenset(str(model.get(name, "")).split()),
        )
        for name, digest in receipt.items()
    }


class Receipts:
    """Looks files up in the receipts of the folders above them, and reads each receipt once."""

    def __init__(self) -> None:
        self._folders: set[Path] = set()
        self._entries: dict[Path, _Entry] = {}
        self._digest = cache(file_digest)

    def _entry(self, path: Path) -> _Entry | None:
        path = Path(os.path.abspath(path))
        for folder in path.parents:
            if folder in self._folders:
                break
            self._folders.add(folder)
            for file, entry in _entries(folder).items():
                self._entries.setdefault(file, entry)
        return self._entries.get(path)

    def lists(self, path: Path) -> bool:
        """Whether an export wrote a file of this name."""
        return self._entry(path) is not None

    def image_of(self, path: Path) -> str | None:
        """The image that a label file is for, if the export could not name the file like it."""
        return entry.image if (entry := self._entry(path)) else None

    def is_uncorrected(self, path: Path, rows: Rows, looks_so: bool) -> bool:
        """Whether an image's boxes are a model's, just as an export gave them.

        Args:
            path: a label file.
            rows: the boxes that it has for the image.
            looks_so: what its content suggests, which decides if no receipt has the boxes.
        """
        if not (entry := self._entry(path)):
            return looks_so
        if entry.is_verified:
            return False
        has_same_boxes = fingerprint(rows) in entry.fingerprints if entry.fingerprints else looks_so
        return has_same_boxes or entry.digest == self._digest(path)
