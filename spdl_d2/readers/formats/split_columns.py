"""The columns in which a table says which rows are for training, and which are held out."""

from collections.abc import Mapping, Sequence

from ..names import split_role
from . import headings
from .class_columns import content
from .columns import fitting
from .labels import is_held_out
from .presence import amount
from .rows import Table


def _role_of_flag(heading: str) -> str | None:
    """Of "test" or "is_train". "valid" and "is_valid" may as well mean that a row is sound."""
    name = headings.plain(heading).removeprefix("is")
    return None if name == "valid" else split_role(name)


def _names_splits(table: Table, column: int) -> bool:
    """Whatever its heading. "train" alone tells nothing, since it is also a vehicle."""
    cells = set(table.sample[column]) - {""}
    splits = set(filter(split_role, cells))
    is_tags = headings.suggests_tags(table.header[column])
    return any(map(is_held_out, splits)) and 2 * len(splits) > len(cells) and not is_tags


def find_split_names(table: Table, free: Sequence[int]) -> list[int]:
    """The column that names each row's split, if there is one."""
    by_heading = [
        x
        for x in fitting(table, free, headings.SPLIT_HEADING)
        if content(table.sample[x]) != "flags"
    ]
    return ([x for x in by_heading + list(free) if _names_splits(table, x)] or by_heading)[:1]


def find_split_flags(table: Table, free: Sequence[int]) -> list[int]:
    """The columns such as "is_test" that hold yes and no."""
    return [
        x for x in free if _role_of_flag(table.header[x]) and content(table.sample[x]) == "flags"
    ]


def split_of_row(table: Table, columns: Sequence[int], cells: Mapping[int, str]) -> str:
    roles = {column: _role_of_flag(table.header[column]) for column in columns}
    if not roles[columns[0]] or amount(cells[columns[0]]) is None:
        return cells[columns[0]]
    chosen = [role for column, role in roles.items() if role and amount(cells[column]) == 1]
    held_out = [role for role in chosen if role != "train"]
    return next(iter(held_out + chosen), "test" if "train" in roles.values() else "train")
