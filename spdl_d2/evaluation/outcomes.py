"""What a user gets at the default score thresholds: hits, false alarms and misses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..readers.ground_truth import GroundTruth
from ..structures.boxes import ScoredBoxes, inside_xyxy, iou_xyxy
from .metrics import FALSE_ALARM, HIT, MATCH_IOU, match

CAUSES = ("wrong_class", "duplicate", "several_objects", "badly_placed", "background")
_CURVE_THRESHOLDS = [step / 20 for step in range(1, 20)]
_TOUCHING_IOU = 0.1  # Where Hoiem et al. (2012) part poor localisation from background.
_HELD_SHARE = 0.8  # A box holds an object that lies this much inside it.


@dataclass(frozen=True)
class Outcome:
    """One image's N detections that reach their thresholds, against its T true boxes."""

    found: ScoredBoxes
    truth: GroundTruth
    hit: np.ndarray  # (N,)
    false_alarm: np.ndarray  # (N,)
    missed: np.ndarray  # (T,)

    def f1(self, label: int) -> float:
        """For one class, which the image must have."""
        hits = np.sum(self.hit & (self.found.classes == label))
        false_alarms = np.sum(self.false_alarm & (self.found.classes == label))
        misses = np.sum(self.missed & (self.truth.classes == label))
        return float(2 * hits / (2 * hits + false_alarms + misses))

    def causes(self) -> dict[int, str]:
        """For the row of each false alarm, the first of `CAUSES` that fits it."""
        ious = iou_xyxy(self.found.boxes, self.truth.boxes)
        own = self.found.classes[:, None] == self.truth.classes
        held = inside_xyxy(self.truth.boxes, self.found.boxes).T >= _HELD_SHARE
        inside = inside_xyxy(self.found.boxes, self.truth.boxes) >= _HELD_SHARE
        duplicate = (own & (ious >= MATCH_IOU)).any(axis=1)
        fits = [
            (~own & (ious >= MATCH_IOU)).any(axis=1) & ~duplicate,
            duplicate,
            (own & held).sum(axis=1) >= 2,
            (own & ((ious >= _TOUCHING_IOU) | held | inside)).any(axis=1),
            np.ones(len(self.found), bool),
        ]
        first = np.argmax(fits, axis=0)
        return {int(row): CAUSES[first[row]] for row in np.flatnonzero(self.false_alarm)}


def judge(detections: ScoredBoxes, truth: GroundTruth, thresholds: Sequence[float]) -> Outcome:
    found = detections[detections.scores >= np.array(thresholds)[detections.classes]]
    verdicts, objects = match(found, truth)
    missed = ~truth.difficult & ~np.isin(np.arange(len(truth.boxes)), objects)
    return Outcome(found, truth, verdicts == HIT, verdicts == FALSE_ALARM, missed)


def confusion_matrix(outcomes: Sequence[Outcome], class_count: int) -> np.ndarray:
    """(C + 1, C + 1) counts. Rows are true classes, columns detected ones, and the last is none.

    The diagonal holds the hits. A missed object pairs with the false alarm of another class that
    overlaps it most, at IoU 0.5 or more. So a row adds up to its class's objects, and a column to
    its detections.
    """
    matrix, none = np.zeros((class_count + 1, class_count + 1), int), class_count
    for outcome in outcomes:
        hits = outcome.found.classes[outcome.hit]
        np.add.at(matrix, (hits, hits), 1)
        alarms, missed = outcome.found[outcome.false_alarm], outcome.truth.classes[outcome.missed]
        ious = iou_xyxy(outcome.truth.boxes[outcome.missed], alarms.boxes)
        ious[missed[:, None] == alarms.classes] = 0
        taken_for, paired = np.full(len(missed), none), np.zeros(len(alarms), bool)
        while ious.max(initial=0) >= MATCH_IOU:
            row, column = np.unravel_index(ious.argmax(), ious.shape)
            taken_for[row], paired[column] = alarms.classes[column], True
            ious[row, :] = ious[:, column] = 0
        np.add.at(matrix, (missed, taken_for), 1)
        np.add.at(matrix[none], alarms.classes[~paired], 1)
    return matrix


def counts(matrix: np.ndarray, label: int | None = None) -> dict[str, Any]:
    """Counts, precision and recall from a confusion matrix, for one class or for all together."""
    labels = list(range(len(matrix) - 1)) if label is None else [label]
    hits = int(matrix[labels, labels].sum())
    objects, detections = int(matrix[labels].sum()), int(matrix[:, labels].sum())
    return {
        "objects": objects,
        "hits": hits,
        "false_alarms": detections - hits,
        "misses": objects - hits,
        "precision": 100 * hits / detections if detections else None,
        "recall": 100 * hits / objects if objects else None,
        "F1": 200 * hits / (objects + detections) if objects else None,
    }


def count_errors(outcomes: Sequence[Outcome], class_count: int) -> np.ndarray:
    """(C,): by how many each class's count in an image is off, in the mean over the images."""
    errors = np.zeros(class_count)
    for outcome in outcomes:
        too_many = np.bincount(outcome.found.classes[outcome.false_alarm], minlength=class_count)
        too_few = np.bincount(outcome.truth.classes[outcome.missed], minlength=class_count)
        errors += abs(too_many - too_few)
    return errors / len(outcomes)


def f1_curve(
    detections: Sequence[ScoredBoxes], truths: Sequence[GroundTruth]
) -> list[dict[str, float | None]]:
    """Precision, recall and F1 of all classes together, at each of several thresholds."""
    pairs = zip(detections, truths, strict=True)
    # Matching goes by falling score, so a higher threshold changes no verdict.
    verdicts = np.concatenate([match(*pair).verdicts for pair in pairs])
    scores = np.concatenate([found.scores for found in detections])
    objects = sum(int((~truth.difficult).sum()) for truth in truths)
    curve = []
    for threshold in _CURVE_THRESHOLDS:
        hits, alarms = (np.sum(verdicts[scores >= threshold] == x) for x in (HIT, FALSE_ALARM))
        figures = counts(np.array([[hits, objects - hits], [alarms, 0]]))
        curve.append(
            {"threshold": threshold} | {x: figures[x] for x in ("precision", "recall", "F1")}
        )
    return curve
