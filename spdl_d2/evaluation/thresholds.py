"""Default score thresholds, from the tags, any given boxes, and the scores of held-out images."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from ..readers.ground_truth import GroundTruth
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord
from ..structures.unseen import FEWEST_NEGATIVES
from .metrics import FALSE_ALARM, HIT, match

_CANDIDATES = np.arange(0.05, 0.91, 0.05).round(2)
_NEAR_BEST = 0.98
_USUAL = 0.5
# A new object scores less than one that was trained on, and the more so the less the tags can be
# told from the other images. So a threshold is between these shares of the training objects' score.
_SHARE_IF_UNRECOGNISED, _SHARE_IF_RECOGNISED = 0.1, 0.75
_FEWEST_OBJECTS = 10  # Given boxes of a class, with fewer of which they say too little.
_FEWEST_TAGGED = 3  # The same, of held-out images.
# A few held-out images stand for many, whose scores lie around theirs: by this much of the log.
_SPREAD, _LOWEST_SCORE = 0.3, 1e-3
_NEAR_BEST_HELD_OUT = 0.99


def _expected_threshold(scores: np.ndarray, chances: np.ndarray) -> float:
    """What suits new images, from each tag's top score and its held-out chance.

    It is one for all classes. A weak class gains only false alarms from a lower one of its own.
    """
    share = np.interp(chances.mean(), [0, 1], [_SHARE_IF_UNRECOGNISED, _SHARE_IF_RECOGNISED])
    return min(float(np.median(scores) * share), _USUAL)


def _nearest_of_the_best(
    f1: np.ndarray, preferred: np.ndarray | float, near: float = _NEAR_BEST
) -> np.ndarray:
    """(K,), from each candidate's (candidates, K) F1.

    On training images a wide range of thresholds is nearly the best, so a preference decides.
    """
    is_good = f1 >= near * f1.max(axis=0)
    return _CANDIDATES[np.where(is_good, abs(_CANDIDATES[:, None] - preferred), np.inf).argmin(0)]


def thresholds_from_tags(
    peaks: np.ndarray, tagged: np.ndarray, unknown: np.ndarray, chances: np.ndarray | None = None
) -> list[float]:
    """For each class, a threshold at which "has a detection" reproduces the tags.

    Args:
        peaks: (N, K), each class's top score in each image.
        tagged, unknown: (N, K), the classes that training believed to be there, or did not know of.
        chances: (N, K), the held-out chance of each tag, if there is such evidence.
    """
    found = (peaks >= _CANDIDATES[:, None, None]) & ~unknown
    f1 = 2 * (found & tagged).sum(axis=1) / np.maximum(found.sum(axis=1) + tagged.sum(axis=0), 1)
    preferred = _USUAL if chances is None else _expected_threshold(peaks[tagged], chances[tagged])
    return _nearest_of_the_best(f1, preferred).tolist()


def _box_counts(
    detections: Sequence[ScoredBoxes], given: Sequence[ScoredBoxes], count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each candidate's (candidates, K) hits and false alarms, and the (K,) objects."""
    truths = [GroundTruth(x.boxes, x.classes, x.ignore, x.ignore) for x in given]
    pairs = zip(detections, truths, strict=True)
    verdicts = np.concatenate([match(*pair).verdicts for pair in pairs])
    found = ScoredBoxes.join(detections)
    passed = found.scores >= _CANDIDATES[:, None]
    hits, alarms = (
        np.stack([np.bincount(found.classes[row], None, count) for row in passed & (verdicts == x)])
        for x in (HIT, FALSE_ALARM)
    )
    return hits, alarms, np.bincount(ScoredBoxes.join(given).sure().classes, minlength=count)


def fit_to_boxes(
    thresholds: Sequence[float], detections: Sequence[ScoredBoxes], given: Sequence[ScoredBoxes]
) -> list[float]:
    """Each threshold, moved no further than it takes to find the given boxes nearly best."""
    hits, alarms, objects = _box_counts(detections, given, len(thresholds))
    f1 = 2 * hits / np.maximum(hits + alarms + objects, 1)
    fitted = _nearest_of_the_best(f1, np.array(thresholds))
    return np.where(objects >= _FEWEST_OBJECTS, fitted, thresholds).tolist()


def thresholds_from_boxes(
    detections: Sequence[ScoredBoxes], given: Sequence[ScoredBoxes], count: int
) -> list[float]:
    """The threshold that finds the boxes of all `count` classes best, then fitted to each."""
    hits, alarms, objects = (
        x.sum(-1, keepdims=True) for x in _box_counts(detections, given, count)
    )
    (shared,) = _nearest_of_the_best(2 * hits / np.maximum(hits + alarms + objects, 1), _USUAL)
    return fit_to_boxes([shared] * count, detections, given)


def fit_to_unseen(
    thresholds: Sequence[float],
    records: Sequence[ImageRecord],
    unseen: Sequence[int],
    detections: Sequence[ScoredBoxes],
) -> tuple[list[float], list[float]]:
    """Thresholds that tell tagged images from negatives best.

    A few tagged images miss the faintest objects, and the negatives show how low is safe. So each
    threshold goes halfway, on a log scale, to the lowest that does as well.

    Args:
        records: the whole set, which says how common negatives are.
        unseen, detections: the indices of the held-out images, and what is found in them.

    Returns:
        The thresholds, and each held-out negative's best score.
    """
    scores = np.array([x.scores.max(initial=0) for x in detections], float)
    is_negative = np.array([records[index].is_negative for index in unseen], bool)
    is_tagged = np.array([bool(records[index].tags) for index in unseen], bool)
    fitted = np.array(thresholds)
    if is_negative.sum() >= FEWEST_NEGATIVES and is_tagged.sum() >= _FEWEST_TAGGED:
        passes = ndtr(np.log(scores.clip(_LOWEST_SCORE) / _CANDIDATES[:, None]) / _SPREAD)
        caught, alarms = (passes[:, x].mean(1, keepdims=True) for x in (is_tagged, is_negative))
        negatives, tagged = sum(x.is_negative for x in records), sum(bool(x.tags) for x in records)
        f1 = 2 * caught / (1 + caught + alarms * negatives / tagged)
        lowest = _nearest_of_the_best(f1, 0.0, _NEAR_BEST_HELD_OUT)
        fitted = _nearest_of_the_best(f1, np.sqrt(fitted * lowest), _NEAR_BEST_HELD_OUT)
    return fitted.tolist(), scores[is_negative].tolist()


def threshold_for_false_alarms(negative_scores: Sequence[float], share: float) -> float:
    """What a new negative reaches with a chance of `share` at most, or else the least there is.

    It is as likely to take any of the N + 1 places among N held-out ones.
    """
    place = max(int(round(share * (len(negative_scores) + 1), 6)), 1)
    passed = np.float32(sorted(negative_scores)[-place])
    return float(max(np.nextafter(passed, np.float32(1)), _CANDIDATES[0]))
