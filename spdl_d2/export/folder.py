"""An export's folder: it replaces and removes its own earlier files, and never anyone else's."""

import io
import json
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO

from filelock import FileLock, Timeout

from ..errors import SpdlError
from ..readers.receipts import (
    EXPORT_RECEIPT,
    MODEL_KEY,
    RENAMED_KEY,
    VERIFIED_KEY,
    Rows,
    fingerprint,
)
from ..utils.files import atomic_write, file_digest, read_json, read_text, write_json

_BOXES_KEY = ".boxes"  # In the receipt: the digest of the boxes that all of its files hold.
# A line of JSON for each file since the receipt was saved. It is written before the file takes its
# place, so that even a killed export knows its own files again.
_LOG = ".spdl-export.log"
_LOCK = ".spdl-export.lock"


class ExportFolder:
    """Use it as a context manager, which creates and locks the folder. Threads may share it.

    File names are relative to the folder, with forward slashes.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._digests: dict[str, tuple[str, ...]] = {}  # What each of our files may hold.
        self._verified: set[str] = set()
        self._renamed: dict[str, str] = {}
        self._fingerprints: dict[str, list[str]] = {}
        self._boxes = ""
        self._current: set[str] = set()  # The files of the export that is being written.
        self._mutex = threading.Lock()

    def __enter__(self) -> "ExportFolder":
        if self.path.exists() and not self.path.is_dir():
            raise SpdlError(f"Cannot write into {self.path}: it is a file. Give --out a folder.")
        self._is_new = not self.path.exists()
        self._lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout as error:
            raise SpdlError(
                f"Another process is writing to {self.path}. Wait for it, or choose another --out."
            ) from error
        except OSError as error:
            raise SpdlError(
                f"Cannot write into {self.path}: {error.strerror}. Choose another --out."
            ) from error
        try:
            self._read_receipt()
        except BaseException:
            self._unlock()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._unlock()

    def _unlock(self) -> None:
        self._lock.release()
        with suppress(OSError):
            (self.path / _LOCK).unlink(missing_ok=True)
            if self._is_new:
                self.path.rmdir()  # Succeeds only if the command failed before it wrote anything.

    def _read_receipt(self) -> None:
        receipt = (
            read_json(self.path / EXPORT_RECEIPT) if (self.path / EXPORT_RECEIPT).exists() else {}
        )
        try:
            self._boxes = receipt.pop(_BOXES_KEY, "")
            self._verified = set(receipt.pop(VERIFIED_KEY, ()))
            self._renamed = dict(receipt.pop(RENAMED_KEY, {}))
            self._fingerprints = {x: y.split() for x, y in receipt.pop(MODEL_KEY, {}).items()}
        except (AttributeError, TypeError, ValueError) as error:
            raise SpdlError(
                f"{self.path / EXPORT_RECEIPT} is damaged. Choose another --out."
            ) from error
        self._digests = {name: (str(digest),) for name, digest in receipt.items()}
        if not (self.path / _LOG).exists():
            return
        for line in read_text(self.path / _LOG).splitlines():
            with suppress(ValueError):  # A full disk may have cut a line short.
                name, digest = json.loads(line)
                self._add_digest(name, digest)
        for folder in {self.path, *(self._place(name).parent for name in self._digests)}:
            for partial in folder.glob(".*.partial"):
                partial.unlink()

    def _add_digest(self, name: str, digest: str) -> None:
        if digest not in (known := self._digests.get(name, ())):
            self._digests[name] = (*known, digest)

    def _place(self, name: str) -> Path:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise SpdlError(f"Cannot export '{name}': it would lie outside {self.path}.")
        return self.path / name

    def _is_ours(self, name: str) -> bool:
        path = self._place(name)
        return name in self._digests and path.is_file() and file_digest(path) in self._digests[name]

    def earlier_files(self) -> list[str]:
        return list(self._digests)

    def is_users_file(self, name: str, source: Path) -> bool:
        """Whether `name` is the very file `source`, which the user keeps in this folder."""
        try:
            return name not in self._digests and self._place(name).samefile(source)
        except OSError:
            return False

    def require_free(self, name: str) -> None:
        """Raise unless `name` can be written without destroying someone's work."""
        path = self._place(name)
        if os.path.lexists(path) and not self._is_ours(name):
            raise SpdlError(
                f"{path} exists, and was written or edited by someone else. Choose another --out."
            )
        for parent in PurePosixPath(name).parents:
            if (self.path / parent).is_file():
                raise SpdlError(f"Cannot write {path}: {self.path / parent} is a file.")

    def require_apart_from(self, source: Path) -> None:
        """Raise if an input is an earlier export's file, which this one could remove."""
        if not self._digests:
            return
        root, source = self.path.resolve(), source.resolve()
        if source.is_relative_to(root) and source.relative_to(root).as_posix() in self._digests:
            raise SpdlError(
                f"{source} belongs to the export that would be replaced. Choose another --out."
            )

    @contextmanager
    def replacing(self, boxes_digest: str) -> Iterator[None]:
        """Write one export inside this block.

        Afterwards the earlier files that it did not write again are removed, unless they hold the
        very same boxes: one set of boxes may lie here in several formats.
        """
        same_boxes = boxes_digest == self._boxes
        self._save_receipt(boxes_digest if same_boxes else "")
        try:
            yield
            if not same_boxes:
                self._remove(self._digests.keys() - self._current)
            self._save_receipt(boxes_digest)
        except BaseException:
            with suppress(SpdlError, OSError):  # The log still has it all.
                self._save_receipt(boxes_digest if same_boxes else "")
            raise

    def _save_receipt(self, boxes_digest: str) -> None:
        receipt: dict[str, object] = {_BOXES_KEY: boxes_digest}
        for name, digests in sorted(self._digests.items()):
            if (path := self._place(name)).is_file():
                held = file_digest(path) if len(digests) > 1 else digests[0]
                receipt[name] = held if held in digests else digests[0]
        receipt[VERIFIED_KEY] = sorted(self._verified & receipt.keys())
        receipt[RENAMED_KEY] = {x: image for x, image in self._renamed.items() if x in receipt}
        receipt[MODEL_KEY] = {x: " ".join(y) for x, y in self._fingerprints.items() if x in receipt}
        write_json(self.path / EXPORT_RECEIPT, receipt)
        (self.path / _LOG).unlink(missing_ok=True)

    def _remove(self, names: Iterable[str]) -> None:
        for name in filter(self._is_ours, names):
            self._place(name).unlink()
            del self._digests[name]
            with suppress(OSError):  # At the first folder that is not empty.
                for parent in PurePosixPath(name).parents[:-1]:
                    (self.path / parent).rmdir()

    def _note(self, name: str, content: Path) -> None:
        digest = file_digest(content)
        with self._mutex, (self.path / _LOG).open("a") as log:
            log.write(json.dumps([name, digest]) + "\n")
            self._add_digest(name, digest)
            self._current.add(name)

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """A binary file that becomes `name` once it is whole."""
        self.require_free(name)
        self._fingerprints.pop(name, None)
        with atomic_write(self._place(name), sync=False) as file:
            yield file
            file.flush()
            self._note(name, Path(file.name))

    @contextmanager
    def open_text(self, name: str) -> Iterator[IO[str]]:
        with self.open(name) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            yield text
            text.detach()

    def write_text(self, name: str, text: str) -> None:
        with self.open(name) as file:
            file.write(text.encode())

    def keep(self, name: str) -> bool:
        """Let an earlier file stay as a part of this export. Returns whether there is one."""
        self._current.add(name)
        return name in self._digests and self._place(name).is_file()

    def describe(self, name: str, image: str | None, verified: bool = False) -> None:
        """Put into the receipt what a file cannot say itself, for when it is read back.

        Args:
            image: the name of its image, unless the file is named after that.
            verified: whether it holds a person's boxes.
        """
        self._verified.discard(name)
        self._renamed.pop(name, None)
        if verified:
            self._verified.add(name)
        if image:
            self._renamed[name] = image

    def note_model_boxes(self, name: str, rows: Rows) -> None:
        """Put into the receipt that an opened file has these boxes of a model for an image."""
        self._fingerprints.setdefault(name, []).append(fingerprint(rows))
