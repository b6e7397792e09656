"""CSV, TSV, spreadsheets and lists of JSON objects, as a header and a stream of rows."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...errors import SpdlError
from ..names import image_id, is_video, quoted, split_role
from . import headings
from .documents import parse_json, read_label_text
from .options import TagOptions

Row = tuple[int, list[str]]  # Its line's number, and its cells, of which there may be any number.
_DELIMITERS = "\t,;|"
ROWS_ABOVE_HEADER = 30
_SAMPLE_ROWS, _SAMPLE_CELLS = 10_000, 1_000_000
_MAX_CELL = 2**24  # Label Studio puts whole masks in a cell.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")


@dataclass
class Table:
    """`rows` starts a new pass each time, so that a large file is never held as cells."""

    path: Path
    header: list[str]
    rows: Callable[[], Iterator[Row]]
    notes: list[str] = field(default_factory=list)

    @cached_property
    def sample(self) -> list[list[str]]:
        """The first rows by column, stripped. They settle what each column is."""
        width = len(self.header)
        first = islice(self.rows(), min(_SAMPLE_ROWS, _SAMPLE_CELLS // width + 1))
        rows = [
            [cell.strip() for cell in row[:width]] + [""] * (width - len(row)) for _, row in first
        ]
        rows = [row for row in rows if any(row) and not self.repeats_header(row)]
        return [[row[column] for row in rows] for column in range(width)]

    def drop_blank_last_columns(self) -> None:
        """Spreadsheets pad the header. A later cell in such a column counts as a spilt one."""
        while len(self.header) > 1 and not any(self.sample[-1]):
            if not headings.is_unnamed(self.header[-1]):
                break
            self.header.pop()
            self.sample.pop()

    def repeats_header(self, row: Sequence[str]) -> bool:
        """As it does in files that were joined."""
        pairs = zip(row, self.header, strict=False)
        named = [(cell, name) for cell, name in pairs if not headings.is_unnamed(name)]
        return len(named) > 1 and all(cell.strip(" \ufeff") == name for cell, name in named)

    def records(self) -> Iterator[dict[str, str]]:
        for _, row in self.rows():
            if any(row) and not self.repeats_header(row):
                cells = chain(map(str.strip, row), [""] * len(self.header))
                yield dict(zip(self.header, cells, strict=False))


def looks_like_image(cell: str) -> bool:
    name = cell.strip().partition("?")[0] if "://" in cell else cell.strip()
    return image_id(name) != name or is_video(name)


def _names_images(heading: str, options: TagOptions) -> bool:
    if options.image_column:
        return headings.plain(heading) == headings.plain(options.image_column)
    return any(headings.fits(heading, pattern) for pattern in headings.IMAGE_HEADINGS)


def find_start(top: Iterable[Row], options: TagOptions) -> tuple[int, int, bool] | None:
    """How doubtful the start is (0 is best), its line, and whether that line is a header."""
    wide_rows: list[int] = []  # The lines with more than one cell,
    naming: list[int] = []  # and those of them with a heading for images.
    for line, row in top:
        cells = [cell.strip() for cell in row]
        if len(cells) > 1 and any(map(looks_like_image, cells)):
            if naming:
                return 0, naming[-1], True
            return (1, wide_rows[-1], True) if wide_rows else (2, line, False)
        names_images = any(_names_images(cell, options) for cell in cells)
        if sum(map(bool, cells)) > 1:
            wide_rows.append(line)
            naming += [line] if names_images else []
    if naming:
        return 0, naming[0], True
    return (3, wide_rows[0], True) if wide_rows else None


def _only_tags_follow(rows: Sequence[list[str]]) -> bool:
    """Whether rows with no header are an image and its tags, and not boxes, flags or a split."""
    after_first_tag = {cell.strip() for row in rows for cell in row[2:]}
    after_image = {cell.strip() for row in rows for cell in row[1:]}
    if not looks_like_image(rows[0][0]):
        return False
    if any(re.fullmatch(r"-?[\d.]+", cell) for cell in after_first_tag):
        return False
    return not after_first_tag or {"val", "test"}.isdisjoint(map(split_role, after_image))


def table_from(
    path: Path, rows: Callable[[], Iterator[Row]], start: tuple[int, int, bool], options: TagOptions
) -> Table:
    """The table that begins at `start`, a result of `find_start`, within all of a file's rows."""
    _, first_line, has_header = start
    above = sum(line < first_line for line, _ in islice(rows(), ROWS_ABOVE_HEADER))
    top = [row for _, row in islice(rows(), above, above + ROWS_ABOVE_HEADER)]
    if has_header:
        header = [cell.strip() or headings.unnamed(index) for index, cell in enumerate(top[0])]
    elif _only_tags_follow(top) and not (options.tag_column or options.image_column):
        header = ["image", "tags"]
    else:
        header = [headings.unnamed(index) for index in range(max(map(len, top)))]
    notes = [] if has_header else [f"{path} has no header, so its first line is read as data."]
    return Table(path, header, lambda: islice(rows(), above + has_header, None), notes)


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _may_hold_rows(row: list[str], delimiter: str) -> bool:
    """An open quote swallows the rows below it."""
    return any(delimiter in cell and re.search("[\r\n]", cell) for cell in row)


def _parse(path: Path, data: bytes, delimiter: str, *, whole: bool = True) -> Iterator[Row]:
    reader = csv.reader(_lines(data), delimiter=delimiter, skipinitialspace=True)
    line, quotes_checked = 1, not whole
    try:
        if b'"' not in data and b"# " not in data:  # Each line is a row, and this is much faster.
            yield from enumerate(reader, 1)
        for row in reader:
            next_line = reader.line_num + 1
            if next_line - line > 1 and not quotes_checked and _may_hold_rows(row, delimiter):
                quotes_checked = True
                for _ in csv.reader(_lines(data), reader.dialect, strict=True):
                    pass
            if row and row[0][:2] != "# ":
                yield line, row
            line = next_line
    except csv.Error as error:
        raise SpdlError(f"{path} is not a valid table: {error}. Is a quote left open?") from error


def _read_utf8(path: Path) -> bytes:
    """Python can stream lines from bytes without a copy, and from text only with a large one."""
    text = read_label_text(path)
    if len(_CONTROL_CHARACTER.findall(text[:1000])) > 8:
        raise SpdlError(
            f'{path} is not a text file. Save the table as "CSV UTF-8", or as an .xlsx workbook.'
        )
    return text.encode(errors="replace")


def read_delimited(path: Path, options: TagOptions) -> Table:
    """Titles above the header are passed over."""
    data = _read_utf8(path)
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    top = "".join(islice(_lines(data), ROWS_ABOVE_HEADER)).encode()
    starts = {}
    for delimiter in _DELIMITERS:
        if start := find_start(_parse(path, top, delimiter, whole=False), options):
            starts[delimiter] = start
    if not starts and (start := find_start(_parse(path, top, " ", whole=False), options)):
        starts = {" ": start} if start[0] < 3 else {}  # Any prose has spaces, so images must show.
    if not starts:
        raise SpdlError(f"{path} is not a table with a column of images and one of tags.")
    delimiter = min(starts, key=starts.__getitem__)
    return table_from(path, lambda: _parse(path, data, delimiter), starts[delimiter], options)


def cell_text(value: Any) -> str:
    """A nested value becomes a Python literal, as it does when pandas writes it to a table."""
    if type(value) is float and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def table_of_objects(path: Path, objects: Callable[[], Iterable[tuple[int, Any]]]) -> Table:
    """`objects` starts a pass over the numbered entries. Their keys are the columns."""

    def checked() -> Iterator[tuple[int, dict[str, Any]]]:
        for line, item in objects():
            if not isinstance(item, dict):
                raise SpdlError(
                    f'{path}, entry {line}: expected {{"file_name": .., "tags": [..]}}.'
                )
            yield line, item

    keys = dict.fromkeys(key for _, item in islice(checked(), _SAMPLE_ROWS) for key in item)
    if not keys:
        raise SpdlError(f"{path} is empty.")
    known = set(keys)
    notes: list[str] = []

    def rows() -> Iterator[Row]:
        for line, item in checked():
            if not (notes or known.issuperset(item)):
                late = quoted(sorted(item.keys() - known))
                notes.append(f"Not used: keys that first occur at entry {line} or later ({late}).")
            try:
                yield line, [x if type(x) is str else cell_text(x) for x in map(item.get, keys)]
            except RecursionError as error:
                raise SpdlError(f"{path}, entry {line} is nested too deeply.") from error

    return Table(path, list(keys), rows, notes)


def read_json_lines(path: Path) -> Table:
    data, decode = _read_utf8(path), json.JSONDecoder().raw_decode

    def objects() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(_lines(data), 1):
            try:  # Twice as fast as `parse_json`, which allows spaces and names any fault.
                item, end = decode(line)
                is_whole = not line[end:].strip()
            except (ValueError, RecursionError):
                is_whole = False
            if is_whole or not line.isspace():
                yield number, item if is_whole else parse_json(line, path, number)

    return table_of_objects(path, objects)
