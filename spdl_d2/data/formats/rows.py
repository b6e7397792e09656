"""CSV, TSV and JSON files as a header and numbered rows."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from ...errors import SpdlError
from ...utils.files import read_text
from ..images import IMAGE_SUFFIXES
from .cells import Cell

_DELIMITERS = "\t,;|"
_ROWS_ABOVE_HEADER = 30


@dataclass
class Rows:
    header: list[str]
    cells: dict[int, list[Cell]]  # By line number; every row is as long as the header.


def _parse(text: str, delimiter: str, *, strict: bool) -> dict[int, list[str]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return {line: row for line, row in rows if any(row) and not row[0].startswith("# ")}


def _is_image(cell: str) -> bool:
    return PurePath(cell).suffix.lower() in IMAGE_SUFFIXES


def _find_start(text: str, names_images: Callable[[str], bool]) -> tuple[str, int, bool] | None:
    """The delimiter, the table's first line, and whether that line is a header."""
    top = "".join(text.splitlines(keepends=True)[:_ROWS_ABOVE_HEADER])
    starts = []
    for rank, delimiter in enumerate(_DELIMITERS):
        above = None
        for line, row in _parse(top, delimiter, strict=False).items():
            if len(row) > 1 and _is_image(row[0]):
                starts.append((2, above or line, rank, above is not None))
                break
            if sum(map(bool, row)) > 1:
                above = line
                if any(map(names_images, row)):
                    starts.append((1, line, rank, True))
                    break
                starts.append((3, line, rank, True))
    if not starts:
        return None
    _, line, rank, has_header = min(starts)
    return _DELIMITERS[rank], line, has_header


def read_delimited(path: Path, names_images: Callable[[str], bool]) -> Rows:
    """Titles above the header are passed over. `names_images` recognises a header's cell."""
    text = read_text(path)
    try:
        if not (start := _find_start(text, names_images)):
            raise SpdlError(f"{path} is not a table with a column of images and one of tags.")
        delimiter, first, has_header = start
        rows = {n: row for n, row in _parse(text, delimiter, strict=False).items() if n >= first}
        if any(cell.count("\n") and delimiter in cell for row in rows.values() for cell in row):
            _parse(text, delimiter, strict=True)  # An open quote swallows the rows below it.
    except csv.Error as error:
        raise SpdlError(f"{path} is not a valid table: {error}. Is a quote left open?") from error
    header = rows.pop(first) if has_header else ["image", "tags"]
    while not header[-1]:
        header.pop()
    cells: dict[int, list[Cell]] = {}
    last = len(header) - 1
    for line, row in rows.items():
        if row[: len(header)] != header:  # Joined files repeat their header.
            # Unquoted tags in the last column spill into further cells.
            spilled = ";".join(filter(None, row[last:]))
            cells[line] = [*(row + [""] * last)[:last], spilled]
    return Rows(header, cells)


def _cell(value: Any) -> Cell:
    if isinstance(value, list):
        return [str(item) for item in value if item is not None]
    return "" if value is None else str(value).strip()


def rows_of_objects(path: Path, objects: Sequence[tuple[int, Any]]) -> Rows:
    if not objects:
        raise SpdlError(f"{path} is empty.")
    for line, item in objects:
        if not isinstance(item, dict):
            raise SpdlError(f'{path}, entry {line}: expected {{"file_name": .., "tags": [..]}}.')
    header = list(dict.fromkeys(key for _, item in objects for key in item))
    return Rows(header, {line: [_cell(item.get(key)) for key in header] for line, item in objects})


def read_json_lines(path: Path) -> Rows:
    objects = []
    for number, line in enumerate(io.StringIO(read_text(path), newline=None), 1):
        try:
            objects += [(number, json.loads(line))] if line.strip() else []
        except (json.JSONDecodeError, RecursionError) as error:
            raise SpdlError(f"{path}, line {number} is not valid JSON: {error}.") from error
    return rows_of_objects(path, objects)
