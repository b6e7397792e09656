"""Reading and writing the files of a run: atomically, and with their format's version."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import ijson
import torch

from ...errors import SpdlError
from ...modeling.weights import load_tensors
from ...structures.boxes import ScoredBoxes
from ...structures.coco_boxes import coco_annotations, coco_header, coco_images, from_coco
from ...structures.records import ImageRecord
from ...utils.files import atomic_write, json_object, read_json, write_json
from ...utils.spool import Spool
from ..migrations import FORMAT, migrate

_ITEMS_AT_A_TIME = 1000


def _on_cpu(value: Any) -> Any:
    """`value` with all its tensors on the CPU, so that a machine without a GPU can load it."""
    if isinstance(value, dict):
        return {key: _on_cpu(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_on_cpu(item) for item in value]
    return value.cpu() if isinstance(value, torch.Tensor) else value


class StoredFiles:
    """A folder's files by name. Only `runs/` uses names; the rest uses `ModelFolder`'s methods."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def remove(self, *names: str) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def parsing(self, name: str) -> Iterator[None]:
        """Turns a missing key or a wrong type in that file into a message that names it."""
        try:
            yield
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise SpdlError(
                f"{self.path / name} is damaged: {cause}. Restore it from a copy, or train anew."
            ) from error

    def _migrated(self, name: str, content: Any, stored_format: Any) -> dict[str, Any]:
        if not isinstance(stored_format, int) or stored_format < 1:
            raise SpdlError(f"{self.path / name} is damaged, or was not written by spdl_d2.")
        if stored_format > FORMAT:
            raise SpdlError(
                f"A newer release wrote {self.path / name}. Upgrade spdl_d2 to open it."
            )
        with self.parsing(name):
            return migrate(name, content, stored_format)

    def _versioned(self, name: str, content: Any) -> dict[str, Any]:
        """`content` in today's format. Its "format" still says how it was stored."""
        return self._migrated(name, content, isinstance(content, dict) and content.get("format"))

    def read(self, name: str) -> dict[str, Any]:
        return self._versioned(name, read_json(self.path / name))

    def write(self, name: str, content: dict[str, Any], indent: int | None = None) -> None:
        write_json(self.path / name, {"format": FORMAT} | content | {"format": FORMAT}, indent)

    def load(self, name: str) -> dict[str, Any]:
        return self._versioned(name, load_tensors(self.path / name))

    def save(self, name: str, content: dict[str, Any]) -> None:
        # In memory first: on a full disk, torch's own writer fails without saying why.
        data = io.BytesIO()
        torch.save(_on_cpu(content) | {"format": FORMAT}, data)
        with atomic_write(self.path / name) as file:
            file.write(data.getbuffer())

    def write_lists(
        self, name: str, head: dict[str, Any], lists: Mapping[str, Iterable[Any]]
    ) -> None:
        with atomic_write(self.path / name) as file:
            file.writelines(piece.encode() for piece in json_object(head, lists))

    def _coco_list(self, name: str, key: str) -> Iterator[dict[str, Any]]:
        """The items of one list in a file of boxes, in today's format, some at a time."""
        path = self.path / name
        try:
            with path.open("rb") as file:
                stored_format = next(ijson.items(file, "info.format"), None)
                self._migrated(name, {key: []}, stored_format)  # Refuses a format that it lacks.
                file.seek(0)
                items, is_empty = ijson.items(file, f"{key}.item", use_float=True), True
                while batch := list(islice(items, _ITEMS_AT_A_TIME)):
                    is_empty = False
                    yield from self._migrated(name, {key: batch}, stored_format)[key]
                file.seek(0)
                if is_empty and next(ijson.items(file, key), None) != []:
                    raise KeyError(key)
        except ijson.JSONError as error:
            raise SpdlError(f"{path} is not valid JSON. Restore it from a copy.") from error
        except OSError as error:
            raise SpdlError(f"Cannot read {path}: {error.strerror}.") from error

    def read_boxes(self, name: str) -> Sequence[ScoredBoxes]:
        with self.parsing(name):
            return Spool(from_coco(*(self._coco_list(name, x) for x in ("images", "annotations"))))

    def write_boxes(
        self,
        name: str,
        records: Sequence[ImageRecord],
        found: Iterable[ScoredBoxes],
        classes: Sequence[str],
    ) -> None:
        head = coco_header(classes)
        head["info"]["format"] = FORMAT
        lists = {"images": coco_images(records), "annotations": coco_annotations(found)}
        self.write_lists(name, head, lists)
