"""A model's newest score against tags alone, which its report shows."""

from typing import Any, NamedTuple

from ..structures.records import ImageRecord
from .folder import ModelFolder
from .folder.names import ANSWERS
from .images import from_entry, to_entry


class Mistake(NamedTuple):
    """A class that was missed in an image or falsely found, with its best score and box there."""

    record: ImageRecord
    label: int
    score: float
    box: list[float] | None


class Answers(NamedTuple):
    """The classes of `summary` are in the model's order, under the names of their time."""

    title: str
    summary: dict[str, Any]
    misses: list[Mistake]
    false_alarms: list[Mistake]


def read_answers(model: ModelFolder) -> Answers | None:
    if not model.has(ANSWERS):
        return None
    with model.parsing(ANSWERS):
        stored = model.read(ANSWERS)
        misses, false_alarms = (
            [Mistake(from_entry(entry), *rest) for entry, *rest in stored[kind]]
            for kind in ("misses", "false_alarms")
        )
        return Answers(stored["title"], dict(stored["summary"]), misses, false_alarms)


def keep_answers(model: ModelFolder, answers: Answers) -> None:
    """A score on the training images does not replace an earlier one."""
    if answers.summary["training_images"] and model.has(ANSWERS):
        return
    mistakes = {
        kind: [[to_entry(record), *rest] for record, *rest in getattr(answers, kind)]
        for kind in ("misses", "false_alarms")
    }
    model.write(ANSWERS, answers._asdict() | mistakes)
