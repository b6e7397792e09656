"""The columns in which a table says which rows are for training, and which are held out."""

from collections.abc import Mapping, Sequence

from ..names import split_role
from . import headings
from .class_columns import content
from .presence import amount
from .rows import Table


def _role_of_flag(heading: str) -> str | None:
    """Of "test" or "is_train". "valid" and "is_valid" may as well mean that a row is sound."""
    name = headings.plain(heading).removeprefix("is")
    return None if name == "valid" else split_role(name)


def find_split_columns(table: Table, free: Sequence[int]) -> list[int]:
    """One that names each row's split, or else any such as "is_test" that hold yes and no."""
    by_values = []
    for column in free:
        if headings.fits(table.header[column], headings.SPLIT_HEADING):
            if content(table.sample[column]) != "flags":
                return [column]
        elif (cells := set(table.sample[column]) - {""}) and all(map(split_role, cells)):
            by_values.append(column)
    flags = [x for x in free if _role_of_flag(table.header[x])]
    return by_values[:1] or [x for x in flags if content(table.sample[x]) == "flags"]


def split_of_row(table: Table, columns: Sequence[int], cells: Mapping[int, str]) -> str:
    roles = {column: _role_of_flag(table.header[column]) for column in columns}
    if not roles[columns[0]] or amount(cells[columns[0]]) is None:
        return cells[columns[0]]
    chosen = [role for column, role in roles.items() if role and amount(cells[column]) == 1]
    held_out = [role for role in chosen if role != "train"]
    return next(iter(held_out + chosen), "test" if "train" in roles.values() else "train")
