"""The report's last part: how training went, stage by stage."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..runs.folder import ModelFolder
from ..structures.boxes import ScoredBoxes, iou_xyxy
from ..structures.records import ImageRecord
from .curves import chart_svg
from .thumbnails import SMALL, Figure, overlays

_MEASURES = {
    "mAP": "mAP",
    "AP75": "AP75",
    "COCO_AP": "COCO AP",
    "CorLoc": "CorLoc",
    "precision": "Precision",
}
_JOURNEYS = 3
_IN_PLACE_IOU = 0.5


def _row_ious(first: ScoredBoxes, second: ScoredBoxes) -> np.ndarray:
    pairs = zip(first.boxes[:, None], second.boxes[:, None], strict=True)
    return np.array([iou_xyxy(*pair).item() for pair in pairs])


class Stages:
    """A stage that was not scored has no figures and no top boxes, and is left out of those."""

    def __init__(self, run: ModelFolder, records: Sequence[ImageRecord]) -> None:
        self._run, self._records = run, records
        self._classes = run.classes()
        self.rows: list[dict[str, Any]] = run.results()["stages"]
        # The titles of the measures that any stage has, by key.
        self.measures = {
            key: title
            for key, title in _MEASURES.items()
            if any(row.get(key) is not None for row in self.rows)
        }
        # Every stage has the same rows: one top box for each tag of each image.
        tops = self._read_each(run.top_boxes)
        self._tops = {name: ScoredBoxes.join(found) for name, found in tops.items()}
        self._owners = np.repeat(np.arange(len(records)), [len(x.tags) for x in records])

    def _read_each(
        self, read: Callable[[str], Sequence[ScoredBoxes] | None]
    ) -> dict[str, Sequence[ScoredBoxes]]:
        return {x["name"]: found for x in self.rows if (found := read(x["name"])) is not None}

    def charts(self) -> list[tuple[str, str]]:
        """A title and an <svg> for each chart that has a line to show."""
        names = [row["name"] for row in self.rows]
        measured = {
            title: [row.get(key) for row in self.rows] for key, title in self.measures.items()
        }
        tops = list(self._tops.values())
        stayed = [100 * np.mean(_row_ious(*pair) > _IN_PLACE_IOU) for pair in pairwise(tops)]
        top_series = {
            "mean score": [100 * top.scores.mean() for top in tops],
            "stayed in place": [None, *stayed],
        }
        selected = {"selected": [row["selected_images"] for row in self.rows]}
        drawn = {
            "Against true boxes, per cent": chart_svg(names, measured),
            "Images trained on": chart_svg(names, selected),
            "The top box of each tag, per cent": chart_svg(list(self._tops), top_series),
        }
        return [(title, svg) for title, svg in drawn.items() if svg]

    def images_by_class(self) -> dict[str, Counter[int]]:
        """For each stage, how many images it trained each class on."""
        return {
            name: Counter(label for found in sets for label in set(found.sure().classes.tolist()))
            for name, sets in self._read_each(self._run.trained_on).items()
        }

    def journeys(self) -> list[tuple[str, list[Figure]]]:
        """The paper's Fig. 3, for the boxes that moved most and ended confident."""
        if len(self._tops) < 2:
            return []
        first, *_, last = self._tops.values()
        interest = (1 - _row_ious(first, last)) * last.scores
        return [
            (self._classes[last.classes[row]], self._journey(row))
            for row in np.argsort(-interest, kind="stable")[:_JOURNEYS].tolist()
        ]

    def _journey(self, row: int) -> list[Figure]:
        record = self._records[self._owners[row]]
        return [
            Figure(record, overlays(x.boxes[[row]], "model"), f"{name}: {x.scores[row]:.2f}", SMALL)
            for name, x in self._tops.items()
        ]
