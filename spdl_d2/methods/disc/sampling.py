"""Exact inference under the annotation constraint."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment


def best_labelling(scores: np.ndarray, tags: Sequence[int]) -> np.ndarray:
    """The labelling of highest total score that agrees with the tags.

    `scores` is (B, C + 1), with the background last; the result is (B,). Every tag gets a box of
    its own, and no box takes an absent class. With fewer boxes than tags that cannot be, and the
    result is the best labelling that covers as many tags as there are boxes.
    """
    wanted = np.array(tags, np.int64)
    allowed = np.append(scores.shape[1] - 1, wanted)
    labels = allowed[scores[:, allowed].argmax(axis=1)]
    # A tag's own box gives up its free choice. Giving out boxes greedily could take another
    # tag's only good one, so this is solved as an assignment of least total regret.
    regret = scores[:, allowed].max(axis=1, keepdims=True) - scores[:, wanted]
    boxes, columns = linear_sum_assignment(regret)
    labels[boxes] = wanted[columns]
    return labels
