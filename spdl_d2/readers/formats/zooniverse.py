"""Zooniverse's export of classifications: a row for each volunteer's answers about a subject."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from ...errors import SpdlError
from ..names import quoted
from .documents import expecting
from .labels import Label, Labels, Request
from .options import as_names
from .rows import Table, looks_like_image

_STRAY = 0.25  # A class with at most this share of the votes is absent, and over half is present.


def is_classifications(columns: Collection[str]) -> bool:
    return {"classification_id", "annotations", "subject_data"} <= set(columns)


def _answers(value: Any) -> set[str]:
    """Of a question, a survey or a drawing task."""
    if isinstance(value, list):
        return set().union(*map(_answers, value))
    if isinstance(value, dict):
        return _answers(value.get("choice") or value.get("tool_label") or value.get("value"))
    return {value} if isinstance(value, str) else set()


def read_classifications(table: Table, request: Request) -> Labels:
    labels = Labels(table.path, "Zooniverse")
    votes: dict[str, list[dict[str, set[str]]]] = defaultdict(list)  # By file: answers by task.
    with expecting(table.path, "Zooniverse export"):
        for row in table.records():
            answers = {x["task"]: _answers(x["value"]) for x in json.loads(row["annotations"])}
            for subject in json.loads(row["subject_data"]).values():
                for file in set(filter(looks_like_image, map(str, subject.values()))):
                    votes[file].append(answers)
    tasks = sorted({task for rows in votes.values() for row in rows for task in row if row[task]})
    chosen = as_names(request.options.tag_column) or (tasks if len(tasks) == 1 else [])
    if not chosen or not set(chosen) <= set(tasks):
        raise SpdlError(
            f"{table.path} has answers about named images for the tasks {quoted(tasks) or 'none'}. "
            "Name the one that gives the classes with --tag-column."
        )
    for file, rows in votes.items():
        counts = Counter(x for row in rows for x in set().union(*(row.get(t, ()) for t in chosen)))
        found = [
            Label(name, present=2 * count > len(rows) or None)
            for name, count in sorted(counts.items())
            if count > _STRAY * len(rows)
        ]
        is_scattered = 2 * counts.total() > len(rows) and not found  # Something, but what?
        labels.add(file, [Label(x, present=None) for x in counts] if is_scattered else found)
    labels.notes.append(f"The answers to {quoted(chosen)} count where most volunteers agree.")
    return labels
