"""Algorithm 1 of Sangineto et al., line for line.

     1  for t = 1 to M:                                         SelfPaced.phases
     2    P = {}
     3    for each (I, Y) in T:                                 Protocol.mine
     4      (s, z, y) = the top detection of f(I, B(I))           latent_box
     5      if y is in Y, add (I, s, z, y) to P                   compete
     6    for each class c, find its easiness e(c)              class_easiness
     7    C_t = r_t C                                           class_quota
     8    S = the C_t easiest classes                           easiest_classes
     9    remove from P the tuples whose class is not in S      keep_classes
    10    N_t = min(r_t N, |P|)                                 easiest_images
    11    sort P by score
    12    T_t = the N_t top tuples of P
    13    V_0 = W_{t-1}                                         SelfPacedHook
    14    for N_t / m steps:                                      steps_for
    15      draw m images from T_t                                SelfPacedLoader
    16      make RoIs with z as the ground truth                  PseudoBoxMapper, RoiSampler
    17      take a step of SGD                                    fast_rcnn_loss
    18    W_t = the last V
    19    r_{t+1} = r_t + (1 - r_1) / M                         pace

The functions here are pure. P and T_t are dicts from a sample's position in T to its boxes.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from fractions import Fraction

import numpy as np

from ...structures.boxes import NO_BOXES, Regions, ScoredBoxes
from ..base import Selection

Tags = Sequence[int]


def pace(t: int, first: float, rounds: int, last: float = 1.0) -> Fraction:
    """Line 19: r_t rises evenly from r_1 to r_M = 1, as the text says, and then stays there.

    A fraction, so that r_t N is floored exactly.
    """
    start, end = Fraction(str(first)), Fraction(str(last))
    if t >= rounds:
        return end
    return start + (end - start) * (t - 1) / (rounds - 1)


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
        sample: found[np.isin(found.classes, list(classes))] for sample, found in candidates.items()
    }
    return {sample: found for sample, found in kept.items() if len(found)}


def easiest_images(candidates: Selection, ratio: Fraction, total: int) -> Selection:
    """Lines 10 to 12: the N_t = min(r_t N, |P|) samples of P with the highest scores."""
    ranked = sorted(candidates, key=lambda sample: (-candidates[sample].scores.max(), sample))
    return {sample: candidates[sample] for sample in ranked[: math.floor(ratio * total)]}
