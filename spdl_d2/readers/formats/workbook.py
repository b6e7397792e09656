"""Excel's .xlsx and .xlsm workbooks."""

import warnings
import zipfile
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from ...errors import SpdlError
from ..names import quoted, split_role
from .documents import check_size
from .options import TagOptions
from .rows import ROWS_ABOVE_HEADER, Row, Table, cell_text, find_start, table_from

# openpyxl needs about ten times a workbook's unpacked size in memory.
_MAX_UNPACKED_MB = 50
_MAX_CELLS = 3_000_000


def _sheet_rows(path: Path, sheet: Any) -> list[Row]:
    if sheet.max_row * sheet.max_column > _MAX_CELLS:
        raise SpdlError(
            f"{path}: the sheet '{sheet.title}' spans {sheet.dimensions}; the limit is "
            f'{_MAX_CELLS:,} cells. Save it as "CSV UTF-8".'
        )
    cells = [list(map(cell_text, row)) for row in sheet.iter_rows(min_row=1, values_only=True)]
    for merged in sheet.merged_cells.ranges:  # A cell merged downwards holds for all of its rows.
        rows, column = cells[merged.min_row - 1 : merged.max_row], merged.min_col - 1
        for row in rows:
            row[column] = rows[0][column]
    return [(line, row) for line, row in enumerate(cells, 1) if any(row)]


def _read_sheets(path: Path) -> dict[str, list[Row]]:
    import openpyxl  # Slow to import.

    try:
        with zipfile.ZipFile(path) as archive:
            parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        check_size(path, sum(part.file_size for part in parts), _MAX_UNPACKED_MB)
        with warnings.catch_warnings(action="ignore"):  # Of styles and the like, which it drops.
            book = openpyxl.load_workbook(path, data_only=True, keep_links=False)
    except SpdlError:
        raise
    except Exception as error:  # A foreign file can fail anywhere in zipfile or openpyxl.
        raise SpdlError(
            f"{path} cannot be read as an Excel workbook ({error}). If it has a password, remove "
            'that; or save it as "CSV UTF-8".'
        ) from error
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: _sheet_rows(path, sheet) for sheet in visible}


def read_workbook(path: Path, options: TagOptions) -> Table:
    """The sheet that is most clearly a table of images, and any others with the same header."""
    sheets = _read_sheets(path)
    starts = {
        name: start
        for name, rows in sheets.items()
        if (start := find_start(rows[:ROWS_ABOVE_HEADER], options))
    }
    if not starts:
        raise SpdlError(f"{path} has no sheet with a column of images and one of tags.")
    wanted = split_role(options.split or "train")
    of_split = [name for name in starts if wanted and split_role(name) == wanted]
    tables = {
        name: table_from(path, partial(iter, sheets[name]), starts[name], options)
        for name in of_split or starts
    }
    first = tables[min(tables, key=lambda name: (starts[name][0], -len(sheets[name])))]
    used = [name for name, table in tables.items() if table.header == first.header]
    unused = [name for name, rows in sheets.items() if rows and name not in used]
    note = f"Sheets used: {quoted(used)}." + (f" Not used: {quoted(unused)}." if unused else "")
    return Table(
        path,
        first.header,
        lambda: chain.from_iterable(tables[name].rows() for name in used),
        [note, *first.notes],
    )
