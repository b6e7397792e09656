"""Tags in a table: one row per image, one row per tag, or one column per class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import SpdlError
from .cells import Cell, split_cells
from .labels import Label, Labels
from .rows import Rows

# Each is a list of tiers: a column in an earlier tier wins, and two in one tier are ambiguous.
_IMAGE_COLUMNS = (
    r"(image|img|image|photo)?(file)?(name|path)?s?(?<!^name)(?<!^names)(?<!^s)",
    r"(image|img|image|photo|file)id",
    r"name|id",
)
_TAG_COLUMNS = (
    r"(tag|label|class|classe|category|categorie|keyword)(name)?s?",
    r"species|objects?|choices?|targets?",
)
_PRESENCE_COLUMNS = ("confidence|present",)
_NOT_CLASSES = {"confidence", "present", "id", "index"}
_YES, _NO = {"true", "yes", "y", "x", "✓", "wahr", "vrai"}, {"", "false", "no", "n", "-"}


@dataclass(frozen=True)
class TableOptions:
    image_column: str | None = None
    tag_column: str | None = None
    tag_separator: str | None = None

    def names_images(self, heading: str) -> bool:
        if self.image_column:
            return _plain(heading) == _plain(self.image_column)
        return any(_matching([heading], pattern) for pattern in _IMAGE_COLUMNS)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _matching(header: Sequence[str], pattern: str) -> list[int]:
    names = map(_plain, header)
    return [index for index, name in enumerate(names) if name and re.fullmatch(pattern, name)]


def _find_column(
    path: Path, header: Sequence[str], chosen: str | None, tiers: Sequence[str], flag: str
) -> int | None:
    for pattern in [re.escape(_plain(chosen))] if chosen else tiers:
        found = _matching(header, pattern)
        if len(found) > 1:
            names = " and ".join(f"'{header[index]}'" for index in found)
            raise SpdlError(f"{path}: both {names} could be meant. Choose one with {flag}.")
        if found:
            return found[0]
    if chosen:
        raise SpdlError(f"{path} has no column '{chosen}'. Its columns: {', '.join(header)}.")
    return None


def _presence(cell: Cell) -> bool | None:
    """True or False for a yes or no, however spelled; None for anything else."""
    text = str(cell).casefold()
    if text in _YES or text in _NO or text in ("falsch", "faux"):
        return text in _YES
    try:
        return {1.0: True, 0.0: False, -1.0: False}.get(float(text.replace(",", ".")))
    except ValueError:
        return None


def _presence_column(path: Path, rows: Rows, column: int) -> list[bool]:
    for line, row in rows.cells.items():
        if _presence(row[column]) is None:
            raise SpdlError(
                f"{path}, line {line}: '{row[column]}' under '{rows.header[column]}' is neither "
                "yes nor no. Write 1 or 0."
            )
    return [bool(_presence(row[column])) for row in rows.cells.values()]


def _tags_by_column(path: Path, rows: Rows, image_column: int) -> list[list[str]]:
    tags: list[list[str]] = [[] for _ in rows.cells]
    for column, name in enumerate(rows.header):
        filled = [row[column] for row in rows.cells.values() if row[column]]
        is_class = 2 * sum(_presence(cell) is not None for cell in filled) > len(filled)
        if name and column != image_column and is_class and _plain(name) not in _NOT_CLASSES:
            for found, present in zip(tags, _presence_column(path, rows, column), strict=True):
                found += [name] * present
    if not any(tags):
        raise SpdlError(
            f"{path}: no column of tags was recognised among {', '.join(rows.header)}. "
            "Name it with --tag-column."
        )
    return tags


def read_table(path: Path, rows: Rows, options: TableOptions) -> Labels:
    header, cells = rows.header, list(rows.cells.values())
    image = _find_column(path, header, options.image_column, _IMAGE_COLUMNS, "--image-column")
    if image is None:
        raise SpdlError(
            f"{path}: no column of images was recognised among {', '.join(header)}. "
            "Name it with --image-column."
        )
    labels = Labels(path, "table")
    names = [str(row[image]) for row in cells]
    tag = _find_column(path, header, options.tag_column, _TAG_COLUMNS, "--tag-column")
    if tag is None:
        tags = _tags_by_column(path, rows, image)
    else:
        tags, labels.notes = split_cells([row[tag] for row in cells], options.tag_separator)
        if (
            presence := _find_column(path, header, None, _PRESENCE_COLUMNS, "a rename")
        ) is not None:
            present = _presence_column(path, rows, presence)
            tags = [found if keep else [] for found, keep in zip(tags, present, strict=True)]
    for line, name, found in zip(rows.cells, names, tags, strict=True):
        if name:
            labels.add(name, [Label(text) for text in found])
        elif any(found):
            raise SpdlError(f"{path}, line {line} has tags but names no image.")
    return labels
