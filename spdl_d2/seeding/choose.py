"""The chooser: one table of weights, which given boxes tune, and one rule that picks objects."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..modeling.pretrained import CHOOSER_FILE, FOLDER
from ..structures.boxes import ScoredBoxes, drop_nested, iou_xyxy, nms_xyxy, vote_xyxy
from ..utils.files import read_json
from .cues import measure_cues, objectness
from .pool import Pool

# The share of a tag's best score that keeps a further box out of the background.
_IGNORED_SHARE = 0.2
_DISTINCT_IOU, _VOTE_IOU, _VOTE_POWER = 0.4, 0.6, 4
_USUAL_IOU = 0.6  # A source whose boxes match the given ones so well keeps its usual trust.


@dataclass(frozen=True)
class Weights:
    """A candidate's score is the product of its cues, each to its power.

    Attributes:
        trust: by source, how much its support adds to the objectness.
        powers: by cue.
        least_clarity: a tag's further box is an object if it is so clear; see `choose`.
    """

    trust: Mapping[str, float]
    powers: Mapping[str, float]
    least_clarity: float

    def updated(self, values: Mapping[str, float]) -> "Weights":
        """With the named values replaced."""
        trust, powers = (
            {name: values.get(name, x) for name, x in table.items()}
            for table in (self.trust, self.powers)
        )
        return Weights(trust, powers, values.get("least_clarity", self.least_clarity))

    def scaled(self, factors: Mapping[str, float]) -> "Weights":
        values = {**self.trust, **self.powers, "least_clarity": self.least_clarity}
        return self.updated({name: values[name] * x for name, x in factors.items()})

    def scores(self, pool: Pool, tag: int, fit: np.ndarray) -> np.ndarray:
        cues = measure_cues(pool, tag, self.trust, fit)
        return np.prod([cues[name] ** power for name, power in self.powers.items()], axis=0)

    def choose(self, pool: Pool, tag: int, fit: np.ndarray) -> ScoredBoxes:
        """That tag's seed boxes. `fit` is how much each candidate looks like its class."""
        scores = self.scores(pool, tag, fit)
        best, support = scores.argmax(), objectness(pool, tag, self.trust)
        # A small object is no less real beside a large one, so the other cues have no say here.
        # The fit is relative, since some images show their class badly.
        clarity = support / max(support[best], 1) * np.sqrt((fit / fit[best]).clip(max=1))
        found = pick_objects(pool.boxes, scores, tag, clarity >= self.least_clarity)
        return replace(found, scores=found.scores.clip(max=1))


WEIGHTS = Weights(**read_json(FOLDER / CHOOSER_FILE))  # `python -m tools.weights` fits them.
# The two readings of a tag that SPDL.OBJECTS.EXTENTS chooses between, as changes to the weights.
# A part is what tells the class apart, and the whole is the largest object that bears it.
READINGS = {
    "part": {"prior": 0.1, "class_maps": 1.0, "whole_object_maps": 1.0, "size": 0.0},
    "whole": {"class_maps": 0.0, "fit": 0.0, "borne_fit": 1.0, "size": 0.6},
}


def near_best(scores: np.ndarray, share: float, least: float) -> np.ndarray:
    """Which of (N,) or (N, K) scores have `share` of their class's best, and `least` too."""
    return scores >= np.maximum(share * scores.max(axis=0), least)


def pick_objects(
    boxes: np.ndarray,
    scores: np.ndarray,
    label: int,
    is_clear: np.ndarray,
    nms_iou: float = _DISTINCT_IOU,
) -> ScoredBoxes:
    """The distinct objects of a class that the image is known to show, best first.

    The tag vouches for the best one. A further one is marked to be ignored unless it `is_clear`.
    """
    likely = scores >= _IGNORED_SHARE * scores.max()
    scores, boxes, is_clear = scores[likely], boxes[likely], is_clear[likely]
    kept = nms_xyxy(boxes, scores, nms_iou)
    voted = vote_xyxy(boxes[kept], boxes, scores.astype(float) ** _VOTE_POWER, _VOTE_IOU)
    doubtful = ~is_clear[kept]
    doubtful[0] = False
    found = ScoredBoxes(voted, np.full(len(kept), label), scores[kept], ignore=doubtful)
    return found[drop_nested(voted)]


def agreement(found: ScoredBoxes, given: ScoredBoxes, label: int) -> float:
    """The mean IoU of that class's given boxes with the best few of `found`: as many as are given
    of all classes."""
    best = found.boxes[nms_xyxy(found.boxes, found.scores, _DISTINCT_IOU)[: len(given)]]
    return float(iou_xyxy(given.boxes[given.classes == label], best).max(1, initial=0).mean())


def tune(weights: Weights, boxed: Iterable[tuple[Pool, ScoredBoxes]]) -> dict[int, Weights]:
    """For each class with given boxes, weights that trust each source as far as it finds those.

    Args:
        boxed: the pool and the given boxes of each verified image.
    """
    rows = [
        (label, {x: agreement(pool.offered(x, label), given, label) for x in pool.offers})
        for pool, given in boxed
        for label in np.unique(given.classes).tolist()
    ]

    def factor(source: str, label: int) -> float:
        own = [row[source] for x, row in rows if x == label]
        # The other classes count as one more image, since sets tend to fail as a whole.
        mean = np.mean([*own, np.mean([row[source] for _, row in rows])])
        return float(mean / _USUAL_IOU) ** 2

    return {x: weights.scaled({name: factor(name, x) for name in row}) for x, row in rows}
