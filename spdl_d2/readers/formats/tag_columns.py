"""Tables whose cells hold tags: finding the columns, and losing no second one."""

import re
from collections.abc import Sequence

from ...errors import SpdlError
from ..names import class_key, names_no_class
from . import headings
from .cells import AmbiguousSpaces, UnreadableCell, split_cells
from .class_columns import candidates, content
from .columns import fitting, flag, without
from .rows import Table

_RANKS = "kingdom|phylum|order|family|genus"


def _stem(heading: str) -> str:
    """'label 2', 'Label_2' and pandas' 'label.1' are further columns of 'label'."""
    return re.sub(r"s?\d*$", "", headings.plain(heading))


def _by_heading(table: Table, free: Sequence[int]) -> list[int]:
    """The first tier's columns that hold anything, with their blank siblings last."""
    for pattern in headings.TAG_HEADINGS:
        found = fitting(table, free, rf"(?:{pattern})\d*")
        if filled := [column for column in found if any(table.sample[column])]:
            stem = _stem(table.header[filled[0]])
            return filled + [x for x in without(found, filled) if _stem(table.header[x]) == stem]
    if any(any(table.sample[column]) for column in candidates(table, free)):
        return []
    # A long file may begin with nothing but negatives.
    return fitting(table, free, "|".join(headings.TAG_HEADINGS))


def _tags_by_row(table: Table, column: int) -> list[set[str]]:
    cells = table.sample[column]
    try:
        labels, _ = split_cells(cells, None)
    except AmbiguousSpaces:
        labels, _ = split_cells(cells, "none")
    except UnreadableCell:
        return [set() for _ in cells]
    tags = {
        cell: {class_key(label.name) for label in found if not names_no_class(label.name)}
        for cell, found in labels.items()
    }
    return [tags[cell] for cell in cells]


def _is_a_code_for(table: Table, column: int, other: int) -> bool:
    """Whether `column` only numbers the values of `other`, as 'label' may those of 'class'."""
    pairs = set(zip(table.sample[column], table.sample[other], strict=True))
    is_one_to_one = len(pairs) == len(set(table.sample[column])) == len(set(table.sample[other]))
    is_text = [content(table.sample[x]) == "text" for x in (column, other)]
    return is_one_to_one and is_text == [False, True]


def _refuse(table: Table, first: Sequence[int], other: int) -> SpdlError:
    example = next(filter(None, table.sample[other]), "")[:40]
    return SpdlError(
        f"{table.path}: both '{table.header[first[0]]}' and '{table.header[other]}' (with "
        f"'{example}') could hold tags. Pass {flag('--tag-column', table, first)} for the first "
        f"alone, {flag('--tag-column', table, [other])} for the second, or "
        f"{flag('--tag-column', table, [*first, other])} for both."
    )


def _with_further_columns(table: Table, free: Sequence[int], columns: list[int]) -> list[int]:
    """Add the columns that tags spilt into, and refuse where another column may hold tags."""
    by_column = [_tags_by_row(table, column) for column in columns]
    given = [set().union(*row) for row in zip(*by_column, strict=True)]
    known = set().union(*given)
    used = set(columns)
    for other in without(free, columns):
        heading = table.header[other]
        if content(table.sample[other]) == "nothing":
            continue
        is_text = content(table.sample[other]) == "text"
        follows_tags = headings.is_unnamed(heading) and other - 1 in used
        if not (is_text or follows_tags) or headings.is_another_opinion(heading):
            continue
        rows = _tags_by_row(table, other)
        if all(tags <= already for tags, already in zip(rows, given, strict=True)):
            continue
        held = set().union(*rows)
        if follows_tags and held <= known:
            columns.append(other)
            used.add(other)
        elif follows_tags or headings.suggests_tags(heading) or 2 * len(held & known) >= len(held):
            raise _refuse(table, columns, other)
    return columns


def _are_class_columns(table: Table, free: Sequence[int], found: Sequence[int]) -> bool:
    """Beside other columns of yes and no, "label" or "class 2" is a class like the rest."""
    held = {x: content(table.sample[x]) for x in {*found, *candidates(table, free)}}
    others = [x for x, kind in held.items() if kind in ("flags", "counts") and x != found[0]]
    kinds = {held[column] for column in (found[0], *others)}
    if kinds == {"flags", "counts"} and set(others).isdisjoint(found):
        raise SpdlError(
            f"{table.path}: '{table.header[found[0]]}' may hold class numbers (pass "
            f"{flag('--tag-column', table, found)}), or be a class of that name (pass "
            f"{flag('--class-columns', table, sorted([*found, *others]))})."
        )
    return bool(others) and kinds == {"flags"}


def find_tag_columns(table: Table, free: Sequence[int]) -> list[int]:
    """The columns of tags; none if the table seems to have a column per class instead."""
    taxon = fitting(table, free, "commonname") or fitting(table, free, "scientificname")
    if taxon and len(fitting(table, free, _RANKS)) > 1:  # There, "class" is a rank as well.
        ranks = fitting(table, free, f"{_RANKS}|class|species|scientificname")
        free = without(free, without(ranks, taxon))
    found = _by_heading(table, free)
    if not found:
        return []
    if all(content(table.sample[column]) != "text" for column in found):
        names = _by_heading(table, without(free, found))
        if names and _is_a_code_for(table, found[0], names[0]):
            found = names[:1]
        elif _are_class_columns(table, free, found):
            return []
    # Only the first column of text is tried, so that a table with thousands stays quick.
    texts = [x for x in found if content(table.sample[x]) == "text"][:1]
    found = [x for x in found if not any(_is_a_code_for(table, x, other) for other in texts)]
    columns = [x for x in found if _stem(table.header[x]) == _stem(table.header[found[0]])]
    for other in without(found, columns):
        if table.sample[other] != table.sample[found[0]]:
            raise _refuse(table, columns, other)
    return _with_further_columns(table, free, columns)
