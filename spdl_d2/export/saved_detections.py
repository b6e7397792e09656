"""Detections kept on disk as they are made, so that `predict` can continue and stays small."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import SpdlError
from ..structures.boxes import ScoredBoxes
from .labelled import LabelledImage

FILE = ".spdl-predict.sqlite"
_NO_FRAME = -1
_FRAMES_AT_A_TIME = 256


def _from_json(text: str) -> LabelledImage:
    content = json.loads(text)
    return LabelledImage(**content | {"boxes": ScoredBoxes.from_arrays(content["boxes"])})


class SavedDetections:
    """A context manager. Its file is deleted when the block succeeds, and kept when it fails.

    A `stamp` must change whenever the pixels of its image or video do.

    Args:
        folder: where the file lies. The caller must have locked it.
        settings: a digest of all that detections depend on, other than their image. It should
            cover the program's version, which then is this file's version too.
    """

    def __init__(self, folder: Path, settings: str) -> None:
        self._path, self._settings = folder / FILE, settings

    def __enter__(self) -> "SavedDetections":
        try:
            try:
                self._connect()
            except sqlite3.OperationalError:  # The disk is at fault, and the file may be whole.
                raise
            except sqlite3.DatabaseError:  # Damaged, as by a power cut. It can all be made again.
                self._path.unlink()
                self._connect()
        except sqlite3.Error as error:
            with suppress(OSError):
                if not self._path.stat().st_size:
                    self._path.unlink()
            raise self._cannot_write(error) from error
        return self

    def _connect(self) -> None:
        self._database = sqlite3.connect(self._path, isolation_level=None)
        try:
            self._database.execute("PRAGMA synchronous = OFF")  # Still safe against a kill.
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS found "
                "(name TEXT, frame INTEGER, stamp, remark, content, PRIMARY KEY (name, frame))"
            )
            if self._database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("the check failed")
        except sqlite3.Error:
            self._database.close()
            raise

    def _cannot_write(self, error: sqlite3.Error) -> SpdlError:
        return SpdlError(
            f"Cannot write {self._path}: {error}. Free some space, then run the same command "
            "again to continue."
        )

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, sqlite3.Error):
            self._database.close()
            raise self._cannot_write(error) from error
        is_empty = not self._database.execute("SELECT 1 FROM found LIMIT 1").fetchone()
        self._database.close()
        if error is None or is_empty:
            self._path.unlink()

    def has(self, name: str, stamp: str) -> bool:
        """Whether the image is done."""
        query = "SELECT 1 FROM found WHERE name = ? AND stamp = ?"
        return bool(self._database.execute(query, (name, self._settings + stamp)).fetchone())

    def last_frame(self, video: str, stamp: str) -> int:
        """The number of the frame up to which a video is done, or -1. Outdated frames go."""
        outdated = "DELETE FROM found WHERE name = ? AND stamp != ?"
        self._database.execute(outdated, (video, self._settings + stamp))
        query = "SELECT coalesce(max(frame), -1) FROM found WHERE name = ?"
        return self._database.execute(query, (video,)).fetchone()[0]

    def put(self, image: LabelledImage, stamp: str, remark: str = "") -> None:
        """A frame has its video's name. A `remark` is what the user should hear of the file."""
        content: dict[str, Any] = vars(image) | {
            "boxes": {key: values.tolist() for key, values in image.boxes.as_arrays().items()},
            "file": None,
        }
        frame = _NO_FRAME if image.frame is None else image.frame
        row = image.name, frame, self._settings + stamp, remark, json.dumps(content)
        self._database.execute("INSERT OR REPLACE INTO found VALUES (?, ?, ?, ?, ?)", row)

    def get(self, name: str) -> LabelledImage:
        """The image that was put under `name`, without its `file`."""
        query = "SELECT content FROM found WHERE name = ?"
        return _from_json(self._database.execute(query, (name,)).fetchone()[0])

    def frames(self, video: str) -> Iterator[LabelledImage]:
        """In their order. They may be put again meanwhile."""
        query = "SELECT frame, content FROM found WHERE name = ? AND frame > ? ORDER BY 1 LIMIT ?"
        last = _NO_FRAME
        while rows := self._database.execute(query, (video, last, _FRAMES_AT_A_TIME)).fetchall():
            last = rows[-1][0]
            yield from (_from_json(content) for _, content in rows)

    def remarks(self) -> dict[str, str]:
        return dict(self._database.execute("SELECT name, remark FROM found WHERE remark != ''"))
