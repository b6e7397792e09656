"""The tags in a table's cells: text is split, and a list or an object is read as what it is."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from ..names import names_no_class
from .label_studio import labels_of_value
from .labels import Label, flagged
from .rows import cell_text
from .shapes import NO_COORDINATES, shape_if_given, unread

_SEPARATORS = re.compile(r"[;,|\r\n，；、]")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# NumPy prints ['a' 'b'], which Python would join into one word. R prints c("a", "b").
_LIST_OF_TEXTS = re.compile(rf"(?:\[|c\()\s*(?:(?:{_QUOTED})[\s,]*)+[\])]")
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|[\d.]+)\)")
_NUMPY_ARRAY = re.compile(r"array\((\[.*\])(?:,\s*dtype=[^()]*)?\)", re.DOTALL)
_BARE_LIST = re.compile(r"""\[([^][{}:'"]*)\]|\{([^][{}:'"]*)\}""")
_BARE_NUMBERS = re.compile(r"\[[\d.\s]+\]")
_NAME_KEYS = (
    *("name", "names", "label", "labels", "class_name", "class", "classes", "category_name"),
    *("category", "categories", "tag", "tags", "category_id", "class_id"),
)
_PLACE_KEYS = (
    *("bbox", "box", "coordinates", "points", "polygon", "segmentation", "mask", "x", "xmin"),
)
# Words that are parts of names, as in "red fox" and "fox cub".
_QUALIFIERS = """
    red grey gray black white brown blue green yellow golden great little small large big giant
    common wild domestic arctic eastern western northern southern european american asian african
    male female adult juvenile young baby cub calf chick pup sp. spp.
"""
_SHARE_OF_WORDS_THAT_RECUR = 0.8
_WORDS_IN_A_NAME = 3
_FEWEST_PARTNERS = 3  # Of a tag that never stands alone, as a rider does not.


class UnreadableCell(ValueError):
    def __init__(self, cell: str) -> None:
        self.cell = cell


class AmbiguousSpaces(UnreadableCell):
    """The cell may be one name or several tags."""


def as_cell(name: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def unescaped(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return cell[1:] if re.match(r"'+[=+@\t\r-]", cell) else cell


def _labels_of_object(item: dict[Any, Any]) -> list[Label]:
    if (labels := labels_of_value(item)) is not None:
        return labels
    if all(value in (0, 1) for value in item.values()) and not item.keys() & _NAME_KEYS:
        return [Label(str(name)) for name, is_set in item.items() if is_set]
    if not (key := next((key for key in _NAME_KEYS if key in item), None)):
        raise ValueError("no key names a class")
    labels, boxes = _labels_of(item[key]), item.get("bbox")
    if isinstance(item[key], list) and isinstance(boxes, list):  # Hugging Face's `objects`.
        lists = {key: values for key, values in item.items() if isinstance(values, list)}
        return [
            flagged(
                Label(label.name, shape_if_given("xywh", box) or NO_COORDINATES),
                {key: values[row] for key, values in lists.items() if row < len(values)},
            )
            for row, (label, box) in enumerate(zip(labels, boxes, strict=True))
        ]
    is_placed = not item.keys().isdisjoint(_PLACE_KEYS)
    shape = shape_if_given("xywh", boxes) or (
        unread("an outline of no known kind") if is_placed else None
    )
    return [flagged(Label(label.name, shape), item) for label in labels]


def _labels_of(value: Any) -> list[Label]:
    if isinstance(value, dict):
        return _labels_of_object(value)
    if isinstance(value, list | tuple | set):
        if any(isinstance(item, list | tuple) and len(set(map(type, item))) > 1 for item in value):
            raise ValueError("the inner lists mix names and numbers")
        return [label for item in value for label in _labels_of(item)]
    return [] if value is None else [Label(cell_text(value))]


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        with warnings.catch_warnings(action="ignore"):  # Of backslashes that escape nothing.
            return ast.literal_eval(text)


def _structured(cell: str) -> list[Label] | str:
    """The labels of a list or an object; or else the text that is still to be split."""
    text = _NUMPY_SCALAR.sub(r"\1", _NUMPY_ARRAY.sub(r"\1", cell)) if "(" in cell else cell
    if text in ("set()", "()", "character(0)"):
        return []
    if not text.startswith(("[", "{", "('", '("', 'c("')):
        return unescaped(cell)
    try:
        if _LIST_OF_TEXTS.fullmatch(text):
            return _labels_of([_literal(item) for item in re.findall(_QUOTED, text)])
        if _BARE_NUMBERS.fullmatch(text):
            return _labels_of([float(number) for number in text[1:-1].split()])
        if _BARE_LIST.fullmatch(text):
            items = [item.strip() for item in _SEPARATORS.split(text[1:-1])]
            return [Label(item.removesuffix(".0")) for item in items] if items[1:] else items[0]
        if re.fullmatch(r"""\[[^]['"{]*\][^]['"]+""", text):  # Such as "[juvenile] fox".
            return cell
        return _labels_of(_literal(text))
    except (ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError) as error:
        raise UnreadableCell(cell) from error


def _words_are_tags(texts: Iterable[str]) -> bool | None:
    """Whether "cat dog" is two tags, and not a name like "red fox". None if nothing tells."""
    phrases = {tuple(text.casefold().split()) for text in texts}
    joined = {phrase for phrase in phrases if len(phrase) > 1}
    words = {word for phrase in joined for word in phrase}
    alone = {word for word in words if (word,) in phrases}
    is_short = max(map(len, joined)) <= _WORDS_IN_A_NAME
    if is_short and (qualifiers := words.intersection(_QUALIFIERS.split())):
        return None if qualifiers <= alone else False
    if words == alone or all(map(str.isdecimal, words)):
        return True
    uses = Counter(word for phrase in set(map(frozenset, phrases)) for word in phrase)
    if sum(uses[word] > 1 for word in words) <= _SHARE_OF_WORDS_THAT_RECUR * len(words):
        return False
    # In names, a word either describes ("red", "grey") or is the thing ("fox", "squirrel").
    describing, things = {x for y in joined for x in y[:-1]}, {phrase[-1] for phrase in joined}
    if describing <= alone and len(describing) >= _FEWEST_PARTNERS:
        return True
    if describing.isdisjoint(things):
        return None if alone else False
    return True if not is_short or describing >= things else None


def _choose_separator(texts: Collection[str], of_species: bool) -> tuple[str | None, list[str]]:
    """None stands for all of the usual marks."""
    if any(_SEPARATORS.search(text) for text in texts):
        return None, []
    if not (example := next((text for text in texts if len(text.split()) > 1), None)):
        return "none", []
    if (are_tags := _words_are_tags(texts)) is None or (are_tags and of_species):
        raise AmbiguousSpaces(example)
    if are_tags:
        return "space", [
            f"Spaces separate tags: '{example}' was read as several. If it is one class, "
            "pass --tag-separator none."
        ]
    return "none", [
        f"Spaces belong to class names: '{example}' was read as one class. If it "
        "is several, pass --tag-separator space."
    ]


def split_cells(
    cells: Iterable[str], separator: str | None, *, of_species: bool = False
) -> tuple[dict[str, list[Label]], list[str]]:
    """The labels in each distinct cell, and a note on the reading where there was a choice.

    Args:
        cells: of a table's columns of tags.
        separator: a mark, "space" or "none"; by default the cells tell.
        of_species: whether they name species, among which a "fox squirrel" is one animal.

    Raises:
        UnreadableCell: for a list or an object in which no class can be told.
        AmbiguousSpaces: if only the user can say whether spaces separate tags.
    """
    parsed = {cell: _structured(cell) for cell in dict.fromkeys(cells)}
    texts = [text for text in parsed.values() if isinstance(text, str) and not names_no_class(text)]
    notes: list[str] = []
    if separator is None:
        separator, notes = _choose_separator(texts, of_species)

    def split(text: str) -> list[str]:
        if separator == "none" or names_no_class(text):
            return [text]
        if separator is None:
            return _SEPARATORS.split(text)
        return text.split(None if separator == "space" else separator)

    return {
        cell: [Label(tag) for tag in split(found) if tag.strip()]
        if isinstance(found, str)
        else found
        for cell, found in parsed.items()
    }, notes
