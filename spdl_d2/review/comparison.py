"""Scoring models against a person's corrections, in a way that does not favour the one that drew.

A box that was accepted as a model drew it is a hit for that model by definition. So AP counts only
the boxes that the person drew or changed, and the accepted ones are counted apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from detectron2.evaluation.pascal_voc_evaluation import voc_ap

from ..evaluation.metrics import HIT, match
from ..readers.ground_truth import GroundTruth
from ..structures.boxes import ScoredBoxes, iou_xyxy

_IOUS = (0.5, 0.75)  # AP is the mean over both, as many corrections only make a box fit better.
_UNCHANGED_IOU = 0.9  # A box that was only nudged is still the model's.
_SAME_OBJECT_IOU = 0.3  # Lenient, since an accepted box is one of several good ones.
_RESAMPLES = 200


def _overlaps(found: ScoredBoxes, others: ScoredBoxes) -> np.ndarray:
    """(found, others) IoUs, and 0 where the classes differ."""
    return iou_xyxy(found.boxes, others.boxes) * (found.classes[:, None] == others.classes)


@dataclass(frozen=True)
class Answer:
    """One corrected image's boxes: those that the person drew or changed, and the rest."""

    changed: ScoredBoxes
    accepted: ScoredBoxes

    @staticmethod
    def of(correction: ScoredBoxes, offered: ScoredBoxes) -> "Answer":
        """`offered` has all that any model ever drew in the image."""
        is_accepted = _overlaps(correction, offered).max(axis=1, initial=0) >= _UNCHANGED_IOU
        return Answer(correction[~is_accepted], correction[is_accepted])

    def counted(self, found: ScoredBoxes) -> ScoredBoxes:
        """The detections but those of an accepted box's object."""
        accepted = _overlaps(found, self.accepted).max(axis=1, initial=0)
        changed = _overlaps(found, self.changed).max(axis=1, initial=0)
        return found[(accepted < _SAME_OBJECT_IOU) | (changed > accepted)]

    def accepted_found(self, found: ScoredBoxes) -> int:
        best = _overlaps(self.accepted, found).max(axis=1, initial=0)
        return int((best >= _SAME_OBJECT_IOU).sum())


class Scores:
    """A model's AP on the changed boxes, in per cent. The images can be weighed, for resampling.

    Args:
        detections: in each of the N images of `answers`, with no threshold applied.
    """

    def __init__(self, detections: Sequence[ScoredBoxes], answers: Sequence[Answer]) -> None:
        counted = [answer.counted(x) for x, answer in zip(detections, answers, strict=True)]
        hits = []
        for iou in _IOUS:
            for found, answer in zip(counted, answers, strict=True):
                no = np.zeros(len(answer.changed), bool)
                truth = GroundTruth(answer.changed.boxes, answer.changed.classes, no, no)
                hits.append(match(found, truth, iou).verdicts == HIT)
        every = ScoredBoxes.join(counted)
        order = np.argsort(-every.scores, kind="stable")
        self._classes = every.classes[order]
        self._hits = np.concatenate(hits).reshape(len(_IOUS), len(every))[:, order]
        self._images = np.repeat(np.arange(len(answers)), list(map(len, counted)))[order]
        labels = np.unique(ScoredBoxes.join([x.changed for x in answers]).classes).tolist()
        self.objects = {
            label: np.array([(x.changed.classes == label).sum() for x in answers])
            for label in labels
        }

    def by_class(self, weights: np.ndarray | None = None) -> dict[int, float]:
        """Only classes with changed boxes appear. `weights` (N,) count each image so often."""
        scores = {}
        for label, objects in self.objects.items():
            counts = np.ones(len(objects)) if weights is None else weights
            if not (total := counts @ objects):
                continue
            own = np.flatnonzero((self._classes == label) & (counts[self._images] > 0))
            each = counts[self._images[own]]
            areas = []
            for hits in self._hits[:, own]:
                found = np.cumsum(each * hits)[hits]
                areas.append(voc_ap(found / total, found / np.cumsum(each)[hits]))
            scores[label] = 100 * float(np.mean(areas))
        return scores

    def mean(self) -> float:
        return float(np.mean(list(self.by_class().values()) or [0]))


def chances_of_better(earlier: Scores, new: Scores, images: int) -> tuple[float, list[float]]:
    """The share of resamples of the images in which `new` has the higher AP. Ties are half.

    Returns:
        That of the mean AP, and that of each class in `new.objects`.
    """
    draws = np.random.default_rng(0).multinomial(images, [1 / images] * images, _RESAMPLES)
    pairs = [(earlier.by_class(weights), new.by_class(weights)) for weights in draws]
    gains = [{label: after[label] - before[label] for label in after} for before, after in pairs]

    def share(values: Sequence[Any]) -> float:
        return float(np.mean((np.sign(np.round(values or [0], 6)) + 1) / 2))

    by_class = [share([x[label] for x in gains if label in x]) for label in new.objects]
    return share([np.mean(list(x.values()) or [0]) for x in gains]), by_class
