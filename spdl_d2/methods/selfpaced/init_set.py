"""The set that Init trains on."""

from collections.abc import Sequence

import numpy as np

from ...structures.boxes import ScoredBoxes


def cap_class(found: Sequence[ScoredBoxes], label: int, limit: int) -> list[ScoredBoxes]:
    """Keep an over-represented class's boxes in its `limit` top-scoring images only."""
    scores = [boxes.scores[boxes.classes == label].max(initial=-np.inf) for boxes in found]
    kept = set(np.argsort(np.negative(scores), kind="stable")[:limit].tolist())
    return [x if index in kept else x[x.classes != label] for index, x in enumerate(found)]
