"""Tables with a column per class: telling those columns from bookkeeping."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

from ...errors import SpdlError
from ..names import split_role
from . import headings
from .columns import flag, titles, without
from .presence import UNSURE, amount
from .rows import Table

Content = Literal["nothing", "flags", "counts", "fractions", "numbers", "text"]
_ROWS_OF_A_COUNTER = 5  # Fewer rows may count 0, 1, 2 animals by chance.
_ROWS_OF_FREE_TEXT = 20
_PREFIXES = {"is", "has", "n", "num", "number"}  # Of a class only if all classes have it.


def _is_number(cell: str) -> bool:
    return cell.lstrip("+-").replace(".", "", 1).replace(",", "", 1).isdecimal()


def content(cells: Sequence[str]) -> Content:
    """What a column holds. A few stray cells do not change it: they are named when read."""
    filled = Counter(filter(None, cells))
    if not filled:
        return "nothing"
    amounts = {cell: value for cell in filled if (value := amount(cell)) is not None}
    if 2 * sum(filled[cell] for cell in amounts) <= filled.total():
        return "numbers" if all(map(_is_number, filled)) else "text"
    values = set(amounts.values())
    if values <= {0, 1, UNSURE}:
        return "flags"
    if max(values) <= 1:
        return "fractions"
    # A class is absent somewhere. A number that every image has is more likely a measurement.
    is_ever_absent = 0 in values or filled.total() < len(cells)
    return "counts" if is_ever_absent and all(x.is_integer() for x in values) else "numbers"


def _counts_rows(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(first + x) for x in range(len(cells))] for first in (0, 1))


def _is_bookkeeping(table: Table, column: int) -> bool:
    heading, cells = table.header[column], table.sample[column]
    held = content(cells)
    if headings.is_bookkeeping(heading):
        return True
    if held == "flags":
        if headings.plain(heading) == "train":  # The vehicle, unless its partner is there.
            return any(split_role(other) in ("val", "test") for other in table.header)
        if headings.plain(heading) == "istrain":
            return True
        is_constant = len(set(map(amount, cells))) == 1
        is_id = headings.words(heading)[-1:] in (["id"], ["index"]) and _counts_rows(cells)
        return is_id or (is_constant and headings.plain(heading) in headings.SOMETIMES_CLASSES)
    if held in ("text", "nothing"):
        is_free_text = len(set(cells)) == len(cells) >= _ROWS_OF_FREE_TEXT
        if held == "text" and headings.suggests_tags(heading):
            return False
        return is_free_text or headings.mentions_bookkeeping(heading)
    if len(cells) >= _ROWS_OF_A_COUNTER and _counts_rows(cells):
        return True
    if held == "counts" and headings.words(heading)[-1:] == ["count"]:  # Such as "fox count".
        return headings.mentions_bookkeeping(heading.lower().removesuffix("count"))
    return headings.mentions_bookkeeping(heading, last_word=True)


def _with_odd_prefix(table: Table, columns: Sequence[int]) -> list[int]:
    """Those such as "is_dark" or "n_animals", beside others that have no such prefix."""
    prefixed = [x for x in columns if _PREFIXES.intersection(headings.words(table.header[x])[:-1])]
    return prefixed if len(prefixed) < len(columns) else []


def _summing_up(table: Table, suspects: Collection[int], columns: Sequence[int]) -> list[int]:
    """Those such as "animal present" that only say that some other class is there."""
    if len(columns) < 3 or not suspects:
        return []
    shown = {x: [(amount(cell) or 0) > 0 for cell in table.sample[x]] for x in columns}
    totals = list(map(sum, zip(*shown.values(), strict=True)))

    def sums_up(column: int) -> bool:
        return all(own == (total > own) for own, total in zip(shown[column], totals, strict=True))

    return list(filter(sums_up, suspects))


def candidates(table: Table, free: Sequence[int]) -> list[int]:
    """The columns that are not bookkeeping."""
    columns = [column for column in free if not _is_bookkeeping(table, column)]
    words = {column: set(headings.words(table.header[column])) for column in columns}
    summaries = [x for x in columns if words[x] & {"present", "any", "total"}]
    summaries += _with_odd_prefix(table, columns)
    return without(columns, _summing_up(table, summaries, columns))


def _style(cells: Sequence[str]) -> str:
    """Whether a column says yes and no in numbers, in words, or in neither way alone."""
    filled = set(filter(None, cells))
    if filled and all(map(_is_number, filled)):
        return "numbers"
    return "words" if filled and all(x.isalpha() and len(x) > 1 for x in filled) else "either"


def _doubtful(table: Table, columns: Sequence[int]) -> list[int]:
    """The columns that may be classes or not, for all that their names and values show."""
    held = {column: content(table.sample[column]) for column in columns}
    doubtful = [column for column in columns if held[column] in ("text", "numbers")]
    if "flags" in held.values():  # Among flags, a column with no plain 0 or 1 is another thing.
        fractions = [column for column in columns if held[column] == "fractions"]
        doubtful += [x for x in fractions if {0, 1}.isdisjoint(map(amount, table.sample[x]))]
    doubtful += _with_odd_prefix(table, columns)
    doubtful += [x for x in columns if headings.plain(table.header[x]) in headings.UNCLEAR_IF_FLAGS]
    styles = {column: _style(table.sample[column]) for column in without(columns, doubtful)}
    if {"numbers", "words"} <= set(styles.values()):
        doubtful += [column for column, style in styles.items() if style == "words"]
    return sorted(set(doubtful))


def find_class_columns(table: Table, free: Sequence[int]) -> list[int]:
    """Raises SpdlError, with the flags that settle it, unless there is one sensible reading."""
    columns = candidates(table, free)
    doubtful = _doubtful(table, columns)
    clear = without(columns, doubtful)
    texts = [column for column in doubtful or free if content(table.sample[column]) == "text"]
    if not any(content(table.sample[column]) != "nothing" for column in clear):
        example = f", as in {flag('--tag-column', table, texts[:1])}" if texts else ""
        raise SpdlError(
            f"{table.path}: no column of tags was recognised among "
            f"{titles(table, range(len(table.header)))}. Name it with --tag-column{example}; or, "
            "if each class has a column, name those with --class-columns. If the images' column "
            "is mistaken too, see --image-column."
        )
    if doubtful:
        readings = [f"{flag('--tag-column', table, [x])} if it holds the tags" for x in texts[:3]]
        readings.append(f"{flag('--ignore-columns', table, doubtful)} if that is no class")
        if not texts:
            readings.append(f"{flag('--class-columns', table, columns)} if all are classes")
        raise SpdlError(
            f"{table.path} can be read in several ways: {titles(table, clear, 8)} could each be "
            f"a class, but {titles(table, doubtful)} may be something else. Pass "
            f"{', or '.join(readings)}."
        )
    return clear
