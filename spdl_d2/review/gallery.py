"""Finding images: by name, class, state and doubt, or the hardest; and what is shown of each."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ..readers.names import class_key
from ..runs.correction_file import Corrections, Work, check_label
from .asking import asked_images
from .hardest import DOUBTS, NOTABLE, reason
from .workspace import Workspace


def _natural(name: str) -> list[str | int]:
    """A key by which "2.jpg" comes before "10.jpg"."""
    return [int(x) if place % 2 else x for place, x in enumerate(re.split(r"(\d+)", name))]


class Gallery:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, records = workspace, workspace.records
        self._names = [class_key(record.name) for record in records]  # In any case or spacing.
        self._by_name = np.array(
            sorted(range(len(records)), key=lambda x: _natural(self._names[x]))
        )

    def _marked(self, indices: Any) -> np.ndarray:
        mask = np.zeros(len(self._names), bool)
        mask[indices] = True
        return mask

    def _states(self, said: Corrections) -> np.ndarray:
        workspace = self._workspace
        states = np.where(workspace.given, "given", "model").astype(object)
        states[workspace.places(said.images)] = "done"
        states[workspace.places(said.drafts)] = "draft"
        states[list(workspace.left_out.copy())] = "problem"
        return states

    def _with_class(self, label: int, said: Corrections) -> np.ndarray:
        workspace = self._workspace
        mask = self._marked(workspace.tagged(label))
        labels = workspace.labels()
        mask[labels.images[labels.boxes.classes == label]] = True
        for index in workspace.places({*said.images, *said.verdicts, *said.tags}):
            mask[index] = label in workspace.known(index, said).tags
        for index in workspace.places(said.drafts):
            draft = said.drafts[workspace.records[index].name]["boxes"]
            mask[index] = any(item["label"] == label for item in draft)
        return mask

    def search(self, query: Mapping[str, str]) -> list[int]:
        """The images that pass all of the filters "search", "label", "state" and "doubt"."""
        said, order = self._workspace.said(), self._by_name
        words, states = class_key(query.get("search", "")), self._states(said)
        kept = np.array([words in name for name in self._names])
        if label := query.get("label"):
            kept &= self._with_class(check_label(int(label), len(said.classes)), said)
        if state := query.get("state"):
            kept &= states == state
        if (kind := query.get("doubt")) or query.get("order") == "doubt":
            # A person's boxes are beyond doubt.
            is_open = (states == "model") | (states == "draft")
            doubts = self._workspace.labels().read_doubts() * is_open[:, None]
            doubt = doubts[:, list(DOUBTS).index(kind)] if kind in DOUBTS else doubts.max(axis=1)
            if kind:
                kept &= doubt >= NOTABLE
            if query.get("order") == "doubt":
                order = order[np.argsort(-doubt[order], kind="stable")]
        return order[kept[order]].tolist()

    def hardest(self, limit: int) -> dict[str, Any]:
        """The images that are done, those "asked" for, the drafts, and then `limit` more."""
        workspace, said = self._workspace, self._workspace.said()
        done = workspace.places(name for name in said.images if name not in said.drafts)
        done = [index for index in done if index not in workspace.left_out]
        drafts = [x for x in workspace.places(said.drafts) if x not in workspace.left_out]
        asked = asked_images(workspace)
        begun = list(dict.fromkeys([*done, *asked, *drafts]))
        listed = set(begun)
        hardest = workspace.labels().hardest()
        new = list(
            islice((x for x in hardest if x not in listed and not workspace.problem(x)), limit + 1)
        )
        indices = begun + new[:limit]
        return {"indices": indices, "done": len(done), "asked": asked, "more": len(new) > limit}

    def cards(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """All that the editor and the thumbnails show of each image."""
        workspace = self._workspace
        said, labels = workspace.said(), workspace.labels()

        def card(index: int) -> dict[str, Any]:
            about, problem = workspace.about(index), workspace.problem(index)
            signs = None if problem else labels.signs(index)
            record = workspace.known(index, said)
            return about | {
                "problem": problem,
                "tags": list(record.tags),
                "model_labelled": bool(record.model_labelled),
                "given": bool(workspace.given[index]),
                "reason": reason(signs, said.classes) if signs else "",
                "model_boxes": [] if problem else workspace.model_boxes(index, labels, said),
                "work": (Work() if problem else said.work(about["name"]))._asdict(),
            }

        return list(map(card, indices))

    def class_counts(self) -> list[dict[str, int]]:
        """Each class's images and boxes, with the corrections."""
        workspace = self._workspace
        said, labels = workspace.said(), workspace.labels()
        touched = workspace.places({*said.images, *said.verdicts, *said.tags})
        untouched = ~self._marked(touched)
        tags = workspace.tags[untouched[workspace.tag_images]].tolist()
        boxes = labels.boxes.classes[untouched[labels.images]].tolist()
        for index in touched:
            record = workspace.known(index, said)
            items = said.work(record.name).correction
            if items is None:
                items = workspace.model_boxes(index, labels, said)
            tags += record.tags
            boxes += [item["label"] for item in items]
        counts = (np.bincount(np.array(x, int), minlength=len(said.classes)) for x in (tags, boxes))
        return [{"images": int(x), "boxes": int(y)} for x, y in zip(*counts, strict=True)]
