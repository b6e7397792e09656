"""Finding a table's columns by the names in flags, and the columns that name its images."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from ...errors import SpdlError
from ..names import ImageIndex, class_key, quoted
from . import headings
from .labels import Request
from .options import Names, as_names
from .rows import Table, looks_like_image

_ROWS_TRIED = 300


def flag(name: str, table: Table, columns: Iterable[int]) -> str:
    """A flag that names these columns, ready to be pasted."""
    return f"{name} {shlex.quote(','.join(table.header[column] for column in columns))}"


def titles(table: Table, columns: Iterable[int], limit: int = 30) -> str:
    return quoted((table.header[column] for column in columns), limit)


def without(columns: Iterable[int], others: Iterable[int]) -> list[int]:
    taken = set(others)
    return [column for column in columns if column not in taken]


def named_columns(table: Table, names: Names) -> list[int]:
    """The columns that a flag names, by their heading or as "column 3"."""
    wanted = [names] if isinstance(names, str) and names in table.header else as_names(names)
    exact, alike = defaultdict(list), defaultdict(list)
    for column, heading in enumerate(table.header) if wanted else ():
        alike[headings.plain(heading)].append(column)
        for spelling in {heading, headings.unnamed(column)}:
            exact[spelling].append(column)
    found = []
    for name in wanted:
        if not (columns := exact.get(name) or alike.get(headings.plain(name))):
            every = titles(table, range(len(table.header)))
            raise SpdlError(f"{table.path} has no column '{name}'. Its columns: {every}.")
        found += columns
    return found


def fitting(table: Table, columns: Iterable[int], pattern: str) -> list[int]:
    return [column for column in columns if headings.fits(table.header[column], pattern)]


def _found_by_row(table: Table, column: int, index: ImageIndex) -> dict[int, list[str]]:
    """For the first rows whose cell leads to any image, those images."""
    cells = ((row, cell) for row, cell in enumerate(table.sample[column]) if index.may_find(cell))
    found = {row: index.find(cell) for row, cell in islice(cells, _ROWS_TRIED) if cell}
    return {row: images for row, images in found.items() if images}


def _holds_file_names(cells: Sequence[str]) -> bool:
    return 2 * sum(map(looks_like_image, cells[:_ROWS_TRIED])) > len(cells[:_ROWS_TRIED])


def find_image_column(table: Table, free: Sequence[int], request: Request) -> int:
    """By its heading, or else by its file names. Of several, the one that leads to images."""
    if name := request.options.image_column:
        return named_columns(table, [name])[0]
    usual, ids, vague = (fitting(table, free, pattern) for pattern in headings.IMAGE_HEADINGS)
    by_values = [column for column in free if _holds_file_names(table.sample[column])]
    for tier in (usual, ids, by_values, [] if usual or ids or by_values else vague):
        found = {x: rows for x in tier if (rows := _found_by_row(table, x, request.index))}
        if not found:
            continue
        best = max(found, key=lambda x: sum(len(images) == 1 for images in found[x].values()))
        for other, rows in found.items():
            if any(
                set(rows[row]).isdisjoint(found[best][row]) for row in rows.keys() & found[best]
            ):
                raise SpdlError(
                    f"{table.path}: both '{table.header[best]}' and '{table.header[other]}' name "
                    f"images. Choose one, as in {flag('--image-column', table, [best])}."
                )
        return best
    if candidates := [x for x in by_values if x in usual] or by_values or usual or ids or vague:
        return candidates[0]
    raise SpdlError(
        f"{table.path}: no column of images was recognised among {titles(table, free)}. "
        "Name it with --image-column."
    )


def joined_path(parts: Iterable[str]) -> str:
    return "/".join(filter(None, (part.strip().rstrip("/\\") for part in parts)))


def find_folder_columns(
    table: Table, free: Sequence[int], image: int, tags: Sequence[int], request: Request
) -> list[int]:
    """The columns to put before the file's name: those that tell the most images apart."""
    if name := request.options.folder_column:
        return named_columns(table, name)
    index = request.index
    rows = list(_found_by_row(table, image, index))
    on_disk = {class_key(part) for name in index.names for part in name.split("/")[:-1]}

    def names_folders(column: int) -> bool:
        cells = {table.sample[column][row].replace("\\", "/").rstrip("/") for row in rows}
        return any(class_key(cell.rpartition("/")[2]) in on_disk for cell in cells)

    def images_told_apart(columns: Sequence[int]) -> int:
        names = (joined_path(table.sample[x][row] for x in (*columns, image)) for row in rows)
        return len({found[0] for found in map(index.find, names) if len(found) == 1})

    free = [column for column in free if not _holds_file_names(table.sample[column])]
    by_heading = fitting(table, free, headings.FOLDER_HEADING)
    by_values = list(filter(names_folders, free))
    tags = [x for x in by_values if x in tags or headings.suggests_tags(table.header[x])]
    places = without(by_values, tags)
    # The first of equals wins, so a class stands for a folder only where nothing else will do.
    choices = [*([x] for x in by_heading + places), places, [], *([x] for x in tags), by_values]
    return max(choices, key=images_told_apart)
