"""Writing files so that a killed process leaves either the old content or the new."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bs4 import UnicodeDammit

from ..errors import SpdlError


@contextmanager
def atomic_write(path: Path, *, sync: bool = True) -> Iterator[IO[bytes]]:
    """Yield a binary file that takes the place of `path` once it is whole.

    `sync=False` is for files that can be rebuilt, and so need not survive a power cut.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise SpdlError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another place, "
            "then run the same command again; nothing that was finished is lost."
        ) from error


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


def json_list(items: Iterable[Any]) -> Iterator[str]:
    """JSON text in pieces, with an item on each line, so that the list is never in memory."""
    yield "["
    for index, item in enumerate(items):
        yield ("," if index else "") + "\n" + json.dumps(item, allow_nan=False)
    yield "\n]"


def json_object(head: Mapping[str, Any], lists: Mapping[str, Iterable[Any]]) -> Iterator[str]:
    """The same for an object that has the values of `head`, one at least, and then long lists."""
    yield json.dumps(head, allow_nan=False).removesuffix("}")
    for key, items in lists.items():
        yield f",\n{json.dumps(key)}: "
        yield from json_list(items)
    yield "}\n"


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SpdlError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    """Text in Unicode or, as Excel saves it in the West, in Windows-1252."""
    if not (data := read_bytes(path)):
        return ""  # Decoding it would draw a false warning of lost characters.
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_json(path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(read_text(path), object_hook=object_hook)
    except (json.JSONDecodeError, RecursionError) as error:
        raise SpdlError(f"{path} is not valid JSON: {error}.") from error


def file_digest(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def value_digest(value: Any) -> str:
    """A digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
