"""`tag_audit.csv`: the tags that look wrong or missing, the most doubtful first."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

from ..readers.formats.cells import as_cell, unescaped
from ..utils.files import read_text, write_text
from .folder import ModelFolder
from .folder.names import TAG_AUDIT

_COLUMNS = ("image", "class", "problem", "score", "suggestion")


class TagDoubt(NamedTuple):
    """`problem` is "wrong" or "missing". `suggestion` is a class to put in a wrong one's place."""

    image: str
    name: str
    problem: str
    score: float
    suggestion: str = ""


def read_tag_audit(model: ModelFolder) -> list[TagDoubt] | None:
    """None for a model whose tags were not audited."""
    if not model.has(TAG_AUDIT):
        return None
    with model.parsing(TAG_AUDIT):
        rows = csv.DictReader(io.StringIO(read_text(model.path / TAG_AUDIT), newline=""))
        cells = ([unescaped(row[column]) for column in _COLUMNS] for row in rows)
        return [TagDoubt(x[0], x[1], x[2], float(x[3]), x[4]) for x in cells]


def write_tag_audit(model: ModelFolder, doubts: Sequence[TagDoubt]) -> None:
    text = io.StringIO()
    rows = ([as_cell(str(value)) for value in doubt] for doubt in doubts)
    csv.writer(text).writerows([_COLUMNS, *rows])
    write_text(model.path / TAG_AUDIT, text.getvalue())
