"""The table of `spdl tag`: a column for each class, with a model's chance or a person's 1 or 0."""

import csv
import io
from collections.abc import Iterable, Sequence

from ...errors import SpdlError
from ...structures.records import ImageRecord, presence
from .cells import as_cell, unescaped
from .headings import is_unnamed
from .labels import Label, Labels, Request
from .options import as_names
from .presence import UNSURE, amount
from .rows import Table

MODEL_LABELLED = "model-labelled"
_PERSON = "a person"
_HEADER = ["image", "tagged_by"]


def _keys(header: Sequence[str]) -> list[str]:
    return [x.strip().lower().replace(" ", "_") for x in header]


def is_tag_table(table: Table) -> bool:
    """In other tables, "tagged_by" names the person who did."""
    if not set(_HEADER) < set(keys := _keys(table.header)):
        return False
    return any(x.lower() in (MODEL_LABELLED, _PERSON) for x in table.sample[keys.index(_HEADER[1])])


def holds_only_model_tags(text: str) -> bool:
    """Whether it is such a table as it was written, and nobody has added to it."""
    header, *rows = list(csv.reader(io.StringIO(text, newline=""))) or [_HEADER]
    cells = (cell for row in rows for cell in row[len(_HEADER) :])
    return header[: len(_HEADER)] == _HEADER and all(0 < (amount(x) or 0) < 1 for x in cells)


def tag_table(records: Iterable[ImageRecord], classes: Sequence[str]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*_HEADER, *map(as_cell, classes)])
    for record in records:
        cells = dict.fromkeys(record.unknown, "?") | dict.fromkeys(record.tags, "1")
        cells |= {label: f"{chance:.2f}" for label, chance in record.model_labelled.items()}
        source = MODEL_LABELLED if record.model_labelled else _PERSON
        writer.writerow(
            [as_cell(record.name), source, *(cells.get(x, "0") for x in range(len(classes)))]
        )
    return text.getvalue()


def read_tag_table(table: Table, request: Request) -> Labels:
    if request.for_boxes:
        raise SpdlError(f"{table.path} has tags but no boxes. Use it as --tags.")
    table.drop_blank_last_columns()
    keys = _keys(table.header)
    image, source = map(keys.index, _HEADER)
    ignored = {x.casefold() for x in as_names(request.options.ignore_columns)}
    columns = {
        column: unescaped(heading)
        for column, heading in enumerate(table.header)
        if column not in (image, source) and heading.casefold() not in ignored
        if not is_unnamed(heading)
    }
    labels = Labels(table.path, f"{MODEL_LABELLED} table", classes=list(columns.values()))
    for line, row in table.rows():
        cells = [*map(str.strip, row), *[""] * len(keys)]
        if not cells[image] or table.repeats_header(row):
            continue
        labels.add(file := unescaped(cells[image]), [])
        for column, name in columns.items():
            if (value := amount(cells[column])) is None:
                raise SpdlError(
                    f"{table.path}, line {line}: '{cells[column][:40]}' under '{name}' is neither "
                    "yes nor no. Write 1 or 0, or pass --ignore-columns if the column is no class."
                )
            if 0 < value < 1:
                labels.add(file, [Label(name, present=presence(value), chance=value)])
            else:
                labels.add(file, [Label(name, present=None if value == UNSURE else value > 0)])
    return labels
