"""Default score thresholds, chosen without boxes."""

from collections.abc import Sequence

import numpy as np

_CANDIDATES = np.arange(0.05, 0.91, 0.05).round(2)
_NEAR_BEST = 0.98
_PREFERRED = 0.5


def thresholds_from_tags(peaks: np.ndarray, tags: Sequence[Sequence[int]]) -> list[float]:
    """For each class, a threshold at which "has a detection" reproduces the tags.

    `peaks` is (images, classes), each class's top score. On training images a wide range of
    thresholds has nearly the best F1, and of those the one nearest to 0.5 is taken.
    """
    tagged = np.zeros(peaks.shape, bool)
    for row, labels in enumerate(tags):
        tagged[row, list(labels)] = True
    f1 = np.stack(
        [
            2 * ((peaks >= x) & tagged).sum(0) / np.maximum((peaks >= x).sum(0) + tagged.sum(0), 1)
            for x in _CANDIDATES
        ]
    )
    distance = np.where(
        f1 >= _NEAR_BEST * f1.max(0), abs(_CANDIDATES - _PREFERRED)[:, None], np.inf
    )
    return _CANDIDATES[distance.argmin(0)].tolist()
