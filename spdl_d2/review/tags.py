"""The audit's suggestions for the tags, a person's decisions on them, and the corrected table."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

from ..readers.formats.cells import as_cell
from ..readers.formats.model_tags import tag_table
from ..runs.correction_file import Corrections, TagDecision, changing_corrections, check_label
from ..runs.corrections import to_box_list
from ..runs.folder import ModelFolder
from ..runs.tag_audit import TagDoubt, read_tag_audit
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord
from .workspace import Workspace, inside

_Key = tuple[int, int, str]  # An image, a class, and "wrong" or "missing".
_MARKS_OF_LISTS = set(";,|?[{")  # A class whose name has one needs a column of its own.


class TagReview:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._audits: dict[int, list[TagDoubt] | None] = {}

    def _audit(self) -> tuple[ModelFolder, list[TagDoubt]]:
        """The current model and its audit, or else the first and its."""
        run = self._workspace.run
        for model in (run.current(), run.first):
            if self._audits.get(model.number) is None:
                self._audits[model.number] = read_tag_audit(model)
            if (audit := self._audits[model.number]) is not None:
                return model, audit
        return run.first, []

    def _questions(self, said: Corrections) -> dict[_Key, dict[str, Any]]:
        """The audit's rows in their order, and then earlier ones that were decided."""
        workspace = self._workspace
        rows: dict[_Key, dict[str, Any]] = {}
        model, audit = self._audit()
        for doubt in audit:
            index, label = workspace.indices.get(doubt.image), said.label_of(doubt.name, model)
            if index is not None and label is not None:
                instead = said.label_of(doubt.suggestion, model)
                instead = instead if doubt.problem == "wrong" and instead != label else None
                rows[index, label, doubt.problem] = {"accepted": None, "instead": instead}
        for index in workspace.places(said.tags):
            for x in said.tags[workspace.records[index].name]:
                rows[index, x.label, x.problem] = {"accepted": x.accepted, "instead": x.instead}
        # A person's boxes have settled an image's tags.
        closed = {*workspace.places(said.images), *workspace.left_out.copy()}
        return {x: y for x, y in rows.items() if x[0] not in closed and not workspace.given[x[0]]}

    def open_count(self) -> int:
        return sum(x["accepted"] is None for x in self._questions(self._workspace.said()).values())

    def rows(self) -> list[dict[str, Any]]:
        workspace = self._workspace
        questions, labels = self._questions(workspace.said()), workspace.labels()
        rows = []
        for (index, label, problem), answer in questions.items():
            if workspace.problem(index):
                continue
            record, found = workspace.records[index], labels.by_image[index].sure()
            found = found[found.classes == label]
            if not len(found) and (peaks := labels.peaks(index)) and label in peaks.boxes:
                found = ScoredBoxes(peaks.boxes[label], [label], [1])
            boxes = to_box_list(inside(found, record.width, record.height))
            question = {"label": label, "problem": problem, "tags": list(record.tags)}
            question["model_labelled"] = bool(record.model_labelled)
            rows.append(workspace.about(index) | question | answer | {"boxes": boxes})
        return rows

    def decide(self, index: int, label: int, problem: str, accepted: bool | None) -> None:
        """With `accepted` None, the decision is withdrawn."""
        name = self._workspace.record(index).name
        with changing_corrections(self._workspace.run.first) as said:
            key = index, check_label(label, len(said.classes)), problem
            if (question := self._questions(said).get(key)) is None:
                raise ValueError("that suggestion is no longer open")
            own = [x for x in said.tags.get(name, []) if (x.label, x.problem) != (label, problem)]
            if accepted is not None:
                own.append(TagDecision(label, problem, bool(accepted), question["instead"]))
            said.tags[name] = own
            verdicts = said.verdicts.get(name, [])
            verdicts[:] = [x._replace(before_tag=True) if x.to == label else x for x in verdicts]

    def table(self) -> str:
        """All images' corrected tags, as CSV that `--tags` reads."""
        workspace, said, text = self._workspace, self._workspace.said(), io.StringIO()
        records = [workspace.known(index, said) for index in range(len(workspace.records))]
        if any(record.model_labelled for record in records):
            return tag_table(records, said.classes)
        is_listable = not any(_MARKS_OF_LISTS.intersection(name) for name in said.classes)
        # In a list, "pear?" means "unknown" only if another image is tagged "pear".
        is_listable &= len({tag for x in records for tag in x.tags}) == len(said.classes)
        rows = (_as_lists if is_listable else _as_columns)(records, said.classes)
        csv.writer(text).writerows(map(as_cell, row) for row in rows)
        return text.getvalue()


def _as_lists(records: Sequence[ImageRecord], classes: list[str]) -> Iterator[list[str]]:
    yield ["image", "tags"]
    for record in records:
        unknown = [f"{classes[label]}?" for label in record.unknown]
        yield [record.name, ";".join([*(classes[label] for label in record.tags), *unknown])]


def _as_columns(records: Sequence[ImageRecord], classes: list[str]) -> Iterator[list[str]]:
    yield ["image", *classes]
    for record in records:
        cells = dict.fromkeys(record.unknown, "?") | dict.fromkeys(record.tags, "1")
        yield [record.name, *(cells.get(label, "0") for label in range(len(classes)))]
