"""Whether a retrained model is better, judged on corrected images that neither was given."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ..evaluation.metrics import average_precisions, detection_scores, mean_or_none
from ..evaluation.outcomes import confusion_matrix, counts, judge
from ..readers.ground_truth import GroundTruth
from ..structures.boxes import ScoredBoxes
from ..utils.files import value_digest

HELD_OUT_ONE_IN = 4
_FEWEST_TO_JUDGE = 3  # With fewer images, resampling them says nothing about chance.
_RESAMPLES = 100
_AGREEING_SHARE = 0.9


def choose_held_out(
    corrections: Mapping[str, ScoredBoxes],
    trained_on: Collection[str],
    held_before: Collection[str],
) -> list[str]:
    """Up to a quarter of the corrected images, spread over the classes.

    Args:
        corrections: the verified boxes of every corrected image, by name.
        trained_on: the images whose boxes the earlier model was given. None of them is chosen.
        held_before: the images held out last time. They come first, so that scores compare.
    """
    classes = {name: set(found.classes.tolist()) for name, found in corrections.items()}
    left_to_train = Counter(label for labels in classes.values() for label in labels)
    held: Counter[int] = Counter()
    chosen: list[str] = []
    while len(chosen) < len(corrections) // HELD_OUT_ONE_IN:
        # An empty image has no AP, and a class's last image is needed to learn it.
        free = [
            name
            for name, labels in classes.items()
            if labels and name not in trained_on and name not in chosen
            if all(left_to_train[label] > 1 for label in labels)
        ]
        if not free:
            break
        best = min(
            free,
            key=lambda name: (
                name not in held_before,
                min(held[label] for label in classes[name]),
                value_digest(name),  # Stands for chance, and is the same next time.
            ),
        )
        chosen.append(best)
        held.update(classes[best])
        left_to_train.subtract(classes[best])
    return chosen


def as_ground_truth(found: ScoredBoxes) -> GroundTruth:
    no = np.zeros(len(found), bool)
    return GroundTruth(found.boxes.astype(float), found.classes, difficult=no, crowd=no)


def score(
    detections: Sequence[ScoredBoxes],
    truths: Sequence[GroundTruth],
    classes: Sequence[str],
    thresholds: Sequence[float],
) -> dict[str, Any]:
    """AP, and the counts, precision and recall at `thresholds`."""
    outcomes = [judge(*pair, thresholds) for pair in zip(detections, truths, strict=True)]
    matrix = confusion_matrix(outcomes, len(classes))
    return detection_scores(detections, truths, classes) | counts(matrix)


def verdict(
    earlier: Sequence[ScoredBoxes], new: Sequence[ScoredBoxes], truths: Sequence[GroundTruth]
) -> str:
    """Say "better" or "worse" if mAP moves that way in 90% of resamples; else "unclear"."""
    if len(truths) < _FEWEST_TO_JUDGE:
        return "unclear"

    def mean_ap(detections: Sequence[ScoredBoxes], drawn: np.ndarray) -> float:
        scores = average_precisions([detections[x] for x in drawn], [truths[x] for x in drawn])
        return mean_or_none(scores.values()) or 0.0

    draws = np.random.default_rng(0).integers(len(truths), size=(_RESAMPLES, len(truths)))
    gains = np.array([mean_ap(new, drawn) - mean_ap(earlier, drawn) for drawn in draws])
    if np.mean(gains > 0) >= _AGREEING_SHARE:
        return "better"
    return "worse" if np.mean(gains < 0) >= _AGREEING_SHARE else "unclear"
