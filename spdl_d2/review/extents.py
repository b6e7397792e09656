"""The classes of which it is in doubt whether they are the part or the whole."""

from typing import Any

from ..runs.correction_file import EXTENT_LEVELS, changing_corrections, check_label
from ..runs.extents import extents_by_class
from .workspace import Workspace

_EXAMPLES = 3


def extent_questions(workspace: Workspace) -> list[dict[str, Any]]:
    """Each class that is in doubt, or that a person has decided, with examples of both ways."""
    said, run = workspace.said(), workspace.run
    levels = {label: x.level for label, x in extents_by_class(run.current()).items()}
    questions = []
    for label, extent in extents_by_class(run.first).items():
        if not (extent.in_doubt or label in said.extents):
            continue
        examples = [
            workspace.about(index) | {"part": list(x.part), "whole": list(x.whole)}
            for x in extent.examples
            for index in workspace.places([x.image])
            if not workspace.problem(index)
        ]
        questions.append(
            {
                "label": label,
                "level": levels.get(label, extent.level),
                "chosen": said.extents.get(label),
                "reason": extent.reason,
                "examples": examples[:_EXAMPLES],
            }
        )
    return questions


def choose_extent(workspace: Workspace, label: int, level: str | None) -> None:
    """The next retraining makes the class's seed boxes again. None withdraws the choice."""
    if level is not None and level not in EXTENT_LEVELS:
        raise ValueError("a class is the part or the whole")
    with changing_corrections(workspace.run.first) as said:
        said.extents.pop(check_label(label, len(said.classes)), None)
        if level:
            said.extents[label] = level
