"""Objects of the classes that are unknown in an image. The surest are admitted first.

The detector was taught nothing about such a class in that image, so its score there is held-out
evidence. It is compared with the scores of the same class where it is tagged.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from ...seeding.choose import near_best, pick_objects
from ...structures.boxes import Regions, ScoredBoxes, iou_xyxy

LEAST_SCORE = 0.2  # Below this, the detector has not found a class.
_LEAST_BAR = 0.3  # However weakly a class's tags score.
_OBJECT_SHARE = 0.65  # Of a class's best score in the image, for its further objects.
_SAME_OBJECT_IOU = 0.5


def find_guesses(
    regions: Regions, unknown: Sequence[int], mined: ScoredBoxes, nms_iou: float
) -> ScoredBoxes:
    """An image's boxes of its `unknown` classes. None lies on a `mined` box or a better guess."""
    peaks, taken, guesses = regions.scores.max(axis=0), mined.sure().boxes, []
    for label in sorted((x for x in unknown if peaks[x] >= LEAST_SCORE), key=lambda x: -peaks[x]):
        boxes, scores = regions.boxes[:, label], regions.scores[:, label]
        is_clear = near_best(scores, _OBJECT_SHARE, LEAST_SCORE)
        found = pick_objects(boxes, scores, label, is_clear, nms_iou)
        found = found[iou_xyxy(found.boxes, taken).max(axis=1, initial=0) < _SAME_OBJECT_IOU]
        taken = np.concatenate([taken, found.sure().boxes])
        guesses.append(found)
    return ScoredBoxes.join(guesses)


def admission_bars(mined: Iterable[ScoredBoxes], ratio: float, num_classes: int) -> np.ndarray:
    """(K,): the score that the easiest share `ratio` of each class's tags reach."""
    best = ScoredBoxes.join([found.sure().best_per_class() for found in mined])
    bars = np.zeros(num_classes)
    for label in np.unique(best.classes):
        bars[label] = np.quantile(best.scores[best.classes == label], 1 - ratio)
    return bars.clip(min=_LEAST_BAR)


def reaching(found: ScoredBoxes, bars: np.ndarray) -> ScoredBoxes:
    """All boxes of the classes whose best box in this image reaches its bar."""
    sure = found.sure()
    return found[np.isin(found.classes, sure.classes[sure.scores >= bars[sure.classes]])]
