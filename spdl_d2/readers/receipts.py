"""The receipts of spdl's own exports: which files one wrote, and whether anyone has edited them."""

import os
from pathlib import Path
from typing import Any

from ..errors import SpdlError
from ..utils.files import file_digest, read_json

EXPORT_RECEIPT = ".spdl-export"  # The digest of each file that an export wrote, by relative path.
_VERIFIED = ".verified"  # In the receipt: the label files of the images that a person boxed.


def read_receipt(folder: Path) -> dict[str, Any] | None:
    """Empty if the folder has no receipt, and None if it has one that does not say."""
    if not os.path.isfile(folder / EXPORT_RECEIPT):
        return {}
    try:
        receipt = read_json(folder / EXPORT_RECEIPT)
    except SpdlError:
        return None
    return receipt if receipt and isinstance(receipt, dict) else None


class Receipts:
    """Looks files up in the receipts of the folders above them, and reads each receipt once."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, dict[str, Any]] = {}

    def _entry(self, path: Path) -> tuple[dict[str, Any], str] | None:
        path = Path(os.path.abspath(path))
        for folder in path.parents:
            if folder not in self._by_folder:
                receipt = read_receipt(folder) or {}
                verified = receipt.get(_VERIFIED)
                receipt[_VERIFIED] = set(map(str, verified if isinstance(verified, list) else ()))
                self._by_folder[folder] = receipt
            if (name := path.relative_to(folder).as_posix()) in self._by_folder[folder]:
                return self._by_folder[folder], name
        return None

    def lists(self, path: Path) -> bool:
        """Whether an export wrote a file of this name."""
        return self._entry(path) is not None

    def is_uncorrected(self, path: Path, looks_so: bool = False) -> bool:
        """Whether the file holds a model's boxes, just as an export wrote them.

        Args:
            path: a label file.
            looks_so: what its content suggests, which decides if no receipt lists it.
        """
        if not (entry := self._entry(path)):
            return looks_so
        receipt, name = entry
        return name not in receipt[_VERIFIED] and receipt[name] == file_digest(path)
