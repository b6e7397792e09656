"""The report's part on whole images' answers, against tags."""

from typing import Any

from ..runs.answers import Mistake, read_answers
from ..runs.folder import ModelFolder
from .thumbnails import SMALL, Figure, Overlay


def answers_section(run: ModelFolder) -> dict[str, Any] | None:
    """What answers.html shows; None if the model was never scored against tags."""
    if not (answers := read_answers(run)):
        return None
    classes, summary = run.classes(), answers.summary

    def figure(mistake: Mistake) -> Figure:
        drawn = [Overlay(mistake.box, "model")] if mistake.box else []
        return Figure(mistake.record, drawn, f"{classes[mistake.label]} {mistake.score:.2f}", SMALL)

    rows = zip(classes, summary["classes"].values(), strict=True)
    return {
        "title": answers.title,
        "summary": summary,
        "rows": [*rows, ("(any class)", summary["any"])],
        "misses": list(map(figure, answers.misses)),
        "false_alarms": list(map(figure, answers.false_alarms)),
    }
