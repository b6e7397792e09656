"""Algorithm 1 of Sangineto et al., lines 2 to 12 and 19, as pure functions.

Lines 13 to 18, an epoch of training on the selected set, are `SelfPacedHook`'s. P and T_t are
dicts from a member's position in T to its boxes.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from fractions import Fraction

import numpy as np

from ...boxes import NO_BOXES, Regions, ScoredBoxes

Tags = Sequence[int]
Selection = dict[int, ScoredBoxes]


def pace(iteration: int, first: float, iterations: int, last: float = 1.0) -> Fraction:
    """Line 19: r_t rises evenly from r_1 to r_M = 1, as the text says, and then stays there.

    A fraction, so that r_t N is floored exactly.
    """
    start, end = Fraction(str(first)), Fraction(str(last))
    if iteration >= iterations:
        return end
    return start + (end - start) * (iteration - 1) / (iterations - 1)


def latent_box(regions: Regions) -> ScoredBoxes:
    """Line 4, Eq. 2: the top-scoring detection over all boxes and all classes."""
    return regions.top_boxes([int(regions.scores.max(axis=0).argmax())])


def compete(regions: Regions, tags: Tags) -> ScoredBoxes:
    """Line 5: the latent box counts only if the class that won is one of the image's tags."""
    latent = latent_box(regions)
    return latent if latent.classes[0] in tags else NO_BOXES


def class_easiness(candidates: Selection, tags: Sequence[Tags]) -> dict[int, Fraction]:
    """Line 6, Eq. 3: for each class tagged in T, its tuples in P over its frequency in T."""
    frequency = Counter(tag for image_tags in tags for tag in image_tags)
    wins = Counter(label for found in candidates.values() for label in set(found.classes.tolist()))
    return {label: Fraction(wins[label], frequency[label]) for label in sorted(frequency)}


def class_quota(ratio: Fraction, classes: int) -> int:
    """Line 7: C_t = r_t C, with a half rounded up, and at least 1."""
    return max(1, math.floor(ratio * classes + Fraction(1, 2)))


def easiest_classes(easiness: dict[int, Fraction], ratio: Fraction) -> list[int]:
    """Line 8: the C_t easiest classes; ties go to the lower index."""
    ranked = sorted(easiness, key=lambda label: (-easiness[label], label))
    return ranked[: class_quota(ratio, len(easiness))]


def keep_classes(candidates: Selection, classes: Collection[int]) -> Selection:
    """Line 9: remove from P the tuples of other classes."""
    kept = {
        member: found[np.isin(found.classes, list(classes))] for member, found in candidates.items()
    }
    return {member: found for member, found in kept.items() if len(found)}


def easiest_images(candidates: Selection, ratio: Fraction, total: int) -> Selection:
    """Lines 10 to 12: the N_t = min(r_t N, |P|) members of P with the highest scores."""
    ranked = sorted(candidates, key=lambda member: (-candidates[member].scores.max(), member))
    return {member: candidates[member] for member in ranked[: math.floor(ratio * total)]}
