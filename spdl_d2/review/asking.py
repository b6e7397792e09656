"""The images that the page asks for first: one of each class that nobody has boxed yet."""

import numpy as np

from ..runs.extents import extents_by_class
from .workspace import Workspace


def _surest_images(workspace: Workspace, label: int) -> list[int]:
    """The images in which the model has boxed the class, by its score, and then those tagged so."""
    labels = workspace.labels()
    rows = np.flatnonzero(labels.boxes.classes == label)
    labelled = labels.images[rows[np.argsort(-labels.boxes.scores[rows], kind="stable")]]
    return [*labelled.tolist(), *workspace.tagged(label).tolist()]


def asked_images(workspace: Workspace) -> dict[int, str]:
    """Why each is asked for, by its index. Those that would settle a doubt come first."""
    said, model = workspace.said(), workspace.run.current()
    corrected = {item["label"] for entry in said.images.values() for item in entry["boxes"]}
    given = {
        tag for index in np.flatnonzero(workspace.given) for tag in workspace.records[index].tags
    }
    extents = extents_by_class(model) or extents_by_class(workspace.run.first)
    doubts = {label: extent for label, extent in extents.items() if extent.in_doubt}

    def is_open(index: int, label: int) -> bool:
        is_boxed = workspace.given[index] or workspace.records[index].name in said.images
        shows_it = label in workspace.known(index, said).tags
        return shows_it and not is_boxed and not workspace.problem(index)

    reasons: dict[int, list[str]] = {}
    for label in [*doubts, *sorted(set(range(len(said.classes))) - given - doubts.keys())]:
        if label in corrected:
            continue
        name = said.classes[label]
        if extent := doubts.get(label):
            wanted = workspace.places(example.image for example in extent.examples)
            reason = f"It is in doubt how much a box of “{name}” takes in. {extent.reason}"
        else:
            wanted, reason = list(reasons), f"Nobody has boxed “{name}” yet."  # One may serve two.
        offered = (x for x in [*wanted, *_surest_images(workspace, label)] if is_open(x, label))
        if (index := next(offered, None)) is not None:
            reasons.setdefault(index, []).append(reason.strip())
    return {index: f"{' '.join(own)} Box every object here." for index, own in reasons.items()}
