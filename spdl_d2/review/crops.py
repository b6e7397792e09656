"""One class's boxes, the least sure first, and a person's verdicts on them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..runs.correction_file import (
    Verdict,
    changing_corrections,
    check_box_list,
    check_label,
)
from ..runs.corrections import box_verdicts, said_absent, standing_verdicts, to_box_list
from .workspace import Workspace, inside


def _closed_images(workspace: Workspace, boxed: Iterable[str]) -> np.ndarray:
    """A mask of the images that are named in `boxed`, were given boxes, or are left out."""
    closed = workspace.given.copy()
    closed[[*workspace.places(boxed), *workspace.left_out.copy()]] = True
    return closed


def _unjudged(workspace: Workspace, label: int, page: slice) -> tuple[list[dict[str, Any]], int]:
    said, labels = workspace.said(), workspace.labels()
    closed = _closed_images(workspace, [*said.images, *said.drafts])
    is_open = (labels.boxes.classes == label) & ~closed[labels.images]
    for index in workspace.places({*said.verdicts, *said.tags}):
        rows = slice(*np.searchsorted(labels.images, [index, index + 1]))
        if is_open[rows].any():
            name = workspace.records[index].name
            judged = box_verdicts(said.verdicts.get(name, [])).covers(labels.boxes[rows])
            is_open[rows] &= ~judged & (label not in said_absent(said.tags.get(name, [])))
    ranked = np.flatnonzero(is_open)
    ranked = ranked[np.argsort(labels.boxes.scores[ranked], kind="stable")]
    crops = []
    for row in ranked[page]:
        about = workspace.about(int(labels.images[row]))
        found = inside(labels.boxes[row], about["width"], about["height"])
        unjudged = {"score": float(labels.boxes.scores[row]), "verdict": None}
        crops += [about | item | unjudged for item in to_box_list(found)]
    return crops, len(ranked)


def _judged(workspace: Workspace, label: int, page: slice) -> tuple[list[dict[str, Any]], int]:
    said = workspace.said()
    closed = _closed_images(workspace, said.images)  # Under a mere draft, verdicts still count.
    crops = [
        workspace.about(index) | {"box": x.box, "label": x.label, "verdict": {"to": x.to}}
        for index in reversed(workspace.places(said.verdicts))
        for x in standing_verdicts(workspace.records[index].name, said)
        if label in (x.label, x.to) and not closed[index]
    ]
    return crops[page], len(crops)


def list_crops(workspace: Workspace, label: int, page: slice, *, judged: bool) -> dict[str, Any]:
    """A `page` of the class's "crops", and their "total"."""
    while True:
        crops, total = (_judged if judged else _unjudged)(workspace, label, page)
        # A file that turns out to have changed is left out of the next try.
        if not [crop for crop in crops if workspace.problem(crop["index"])]:
            return {"crops": crops, "total": total}


def save_verdicts(workspace: Workspace, items: Sequence[dict[str, Any]]) -> None:
    """Each item has the "index" of an image, a "box" and its "label", and the "verdict".

    A verdict is {"to": a class, or None for no object}, or None to withdraw the last one.
    """
    with changing_corrections(workspace.run.first) as said:
        count = len(said.classes)
        for item in items:
            record = workspace.record(item["index"])
            (checked,) = check_box_list([item], record.width, record.height, count)
            box, label = checked["box"], checked["label"]
            own = [
                x for x in said.verdicts.pop(record.name, []) if (x.box, x.label) != (box, label)
            ]
            if item["verdict"] is not None:
                to = item["verdict"]["to"]
                own.append(Verdict(box, label, None if to is None else check_label(to, count)))
            said.verdicts[record.name] = own
