"""`tag_audit.csv`: the tags that look wrong or missing, the most doubtful first."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

from ..readers.formats.cells import as_cell, unescaped
from ..utils.files import read_text, write_text
from .folder import ModelFolder
from .folder.names import TAG_AUDIT

_COLUMNS = ("image", "class", "problem", "score", "suggestion", "source")


class TagDoubt(NamedTuple):
    """`problem` is "wrong" or "missing". `suggestion` is a class to put in a wrong one's place.

    `source` is "model-labelled" where the tag, or the lack of it, is not a person's.
    """

    image: str
    name: str
    problem: str
    score: float
    suggestion: str = ""
    source: str = ""


def read_tag_audit(model: ModelFolder) -> list[TagDoubt] | None:
    """None for a model whose tags were not audited."""
    if not model.has(TAG_AUDIT):
        return None
    with model.parsing(TAG_AUDIT):
        rows = csv.DictReader(io.StringIO(read_text(model.path / TAG_AUDIT), newline=""))
        cells = ([unescaped(row.get(column, "")) for column in _COLUMNS] for row in rows)
        return [TagDoubt(x[0], x[1], x[2], float(x[3]), *x[4:]) for x in cells]


def write_tag_audit(model: ModelFolder, doubts: Sequence[TagDoubt]) -> None:
    text = io.StringIO()
    width = len(_COLUMNS) - (not any(doubt.source for doubt in doubts))
    rows = ([as_cell(str(value)) for value in doubt[:width]] for doubt in doubts)
    csv.writer(text).writerows([_COLUMNS[:width], *rows])
    write_text(model.path / TAG_AUDIT, text.getvalue())
