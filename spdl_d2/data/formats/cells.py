"""Splitting a table's cells into tags."""

import ast
import re
from collections import Counter
from collections.abc import Sequence

Cell = str | list[str]
_SEPARATORS = re.compile(r"[;,|\r\n，；、]")
_NAMED_SEPARATORS = {"space": None, "none": "\0"}


def _as_list(cell: Cell) -> Cell:
    """pandas writes a column of lists as "['cat', 'dog']"."""
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        try:
            return [str(item) for item in ast.literal_eval(cell)]
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return cell[1:-1]
    return cell


def _words_are_tags(texts: Sequence[str]) -> bool:
    """Whether nearly all words in the cells also stand alone, or with other partners."""
    phrases = {frozenset(text.casefold().split()) for text in texts}
    uses = Counter(word for phrase in phrases for word in phrase)
    joined = {word for phrase in phrases if len(phrase) > 1 for word in phrase}
    return sum(uses[word] > 1 for word in joined) > 0.8 * len(joined)


def split_cells(cells: Sequence[Cell], separator: str | None) -> tuple[list[list[str]], list[str]]:
    """The tags in each cell, and a note on the reading taken where there was a choice."""
    cells = [_as_list(cell) for cell in cells]
    texts = [cell for cell in cells if isinstance(cell, str)]
    notes = []
    if separator is None and any(_SEPARATORS.search(text) for text in texts):
        cells = [_SEPARATORS.split(cell) if isinstance(cell, str) else cell for cell in cells]
    elif separator is None:
        separator = "space" if _words_are_tags(texts) else "none"
        if example := next((text for text in texts if len(text.split()) > 1), None):
            notes.append(
                f"Spaces separate tags: '{example}' was read as several. If it is one class, "
                "pass --tag-separator none."
                if separator == "space"
                else f"Spaces belong to class names: '{example}' was read as one class. If it "
                "is several, pass --tag-separator space."
            )
    mark = _NAMED_SEPARATORS.get(separator or "none", separator)
    return [cell.split(mark) if isinstance(cell, str) else cell for cell in cells], notes
