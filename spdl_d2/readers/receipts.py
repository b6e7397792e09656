"""The receipts of spdl's own exports: which files one wrote, and whether anyone has edited them."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import SpdlError
from ..utils.files import file_digest, read_json

EXPORT_RECEIPT = ".spdl-export"  # The digest of each file that an export wrote, by relative path.
VERIFIED_KEY = ".verified"  # In the receipt: the label files of the images that a person boxed.
RENAMED_KEY = ".renamed"  # In the receipt: the image of each file that is not named like it.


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


def _entries(folder: Path) -> dict[Path, _Entry]:
    receipt = read_receipt(folder) or {}
    verified, renamed = receipt.get(VERIFIED_KEY), receipt.get(RENAMED_KEY)
    verified = set(map(str, verified)) if isinstance(verified, list) else set()
    renamed = renamed if isinstance(renamed, dict) else {}
    return {
        folder / name: _Entry(digest, name in verified, str(renamed.get(name, "")) or None)
        for name, digest in receipt.items()
    }


class Receipts:
    """Looks files up in the receipts of the folders above them, and reads each receipt once."""

    def __init__(self) -> None:
        self._folders: set[Path] = set()
        self._entries: dict[Path, _Entry] = {}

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

    def is_uncorrected(self, path: Path, looks_so: bool = False) -> bool:
        """Whether the file holds a model's boxes, just as an export wrote them.

        Args:
            path: a label file.
            looks_so: what its content suggests, which decides if no receipt lists it.
        """
        if not (entry := self._entry(path)):
            return looks_so
        return not entry.is_verified and entry.digest == file_digest(path)
