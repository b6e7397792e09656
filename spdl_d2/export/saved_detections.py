"""Detections kept on disk as they are made, so that `predict` can continue and stays small."""

import json
import sqlite3
from pathlib import Path
from typing import Any

from ..errors import SpdlError
from ..structures.boxes import ScoredBoxes
from .labelled import LabelledImage

FILE = ".spdl-predict.sqlite"


class SavedDetections:
    """A context manager. Its file is deleted when the block succeeds, and kept when it fails.

    Args:
        folder: where the file lies. The caller must have locked it.
        settings: a digest of all that detections depend on, other than their image. It should
            cover the program's version, which then is this file's version too.
    """

    def __init__(self, folder: Path, settings: str) -> None:
        self._path, self._settings = folder / FILE, settings

    def __enter__(self) -> "SavedDetections":
        try:
            self._connect()
        except sqlite3.DatabaseError:  # Damaged, as by a power cut. It can all be made again.
            self._database.close()
            self._path.unlink()
            self._connect()
        return self

    def _connect(self) -> None:
        self._database = sqlite3.connect(self._path, isolation_level=None)
        self._database.execute("PRAGMA synchronous = OFF")  # Still safe against a killed process.
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS detections (name TEXT PRIMARY KEY, stamp, content)"
        )
        if self._database.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("the check failed")

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, sqlite3.Error):
            self._database.close()
            raise SpdlError(
                f"Cannot write {self._path}: {error}. Free some space, then run the same command "
                "again to continue."
            ) from error
        is_empty = not self._database.execute("SELECT 1 FROM detections LIMIT 1").fetchone()
        self._database.close()
        if error is None or is_empty:
            self._path.unlink()

    def has(self, name: str, stamp: str) -> bool:
        """Whether `name` is done. `stamp` must change whenever the image's pixels do."""
        query = "SELECT 1 FROM detections WHERE name = ? AND stamp = ?"
        return bool(self._database.execute(query, (name, self._settings + stamp)).fetchone())

    def put(self, image: LabelledImage, stamp: str) -> None:
        content: dict[str, Any] = vars(image) | {
            "boxes": {key: values.tolist() for key, values in image.boxes.as_arrays().items()},
            "file": None,
        }
        row = image.name, self._settings + stamp, json.dumps(content)
        self._database.execute("INSERT OR REPLACE INTO detections VALUES (?, ?, ?)", row)

    def get(self, name: str) -> LabelledImage:
        """What was put under `name`, without its `file`."""
        query = "SELECT content FROM detections WHERE name = ?"
        content = json.loads(self._database.execute(query, (name,)).fetchone()[0])
        return LabelledImage(**content | {"boxes": ScoredBoxes.from_arrays(content["boxes"])})
