"""Which of SAM's masks are the tagged objects."""

from collections.abc import Sequence

import numpy as np

from ..structures.boxes import ScoredBoxes, are_nested, iou_xyxy, nms_xyxy, vote_xyxy
from .candidates import Candidates

# What each cue adds to a mask's log-odds of being one whole object of a class.
_WEIGHTS = {
    "quality": 2.5,
    "votes": 1.2,
    "purity": 4.5,
    "spill": -2.5,
    "part": -4.5,
    "seed_support": 2.5,
    "object_support": 16.0,
}
_BIAS = -6.0
# Where the prior has no say, a seed box counts as one of its objects, with their usual score.
_USUAL_OBJECT_SCORE = 0.2
_PURITY_FLOOR = 0.02
# What a mask must score to be an object, to be kept out of the background, and to be a candidate.
_SURE_SCORE, _DOUBTFUL_SCORE, _CANDIDATE_SCORE = 0.5, 0.3, 0.15
_SURE_SHARE = 0.7  # An object also needs this share of its tag's best score in the image.
_DISTINCT_IOU = 0.6
_SAME_CLASS_OVERLAP = 0.3  # Of the smaller mask. Objects of one class share no more than this.
_SAME_MASK_OVERLAP = 0.75  # Of the larger mask. One object cannot be of two classes.
_VOTE_IOU = 0.85


def measure_cues(
    candidates: Candidates, class_map: np.ndarray, seeds: ScoredBoxes, named: ScoredBoxes
) -> dict[str, np.ndarray]:
    """Each of _WEIGHTS' cues for each mask, from one class's map, seed boxes and named objects."""
    boxes, cells, rings = candidates.boxes, candidates.cells, candidates.rings
    purity = cells @ class_map.ravel() / cells.sum(axis=1)  # The map's mean within the mask.
    spill = rings @ class_map.ravel() / np.maximum(rings.sum(axis=1), 1)  # And its mean around it.
    # A mask is a mere part if a good larger one is as much of this class, unless it has a twin.
    as_pure = np.minimum(purity / (purity[:, None] + _PURITY_FLOOR), 1) ** 2
    wholes = np.where(candidates.is_part, candidates.quality * candidates.wholeness * as_pure, 0)
    seed_support = iou_xyxy(boxes, seeds.without_candidates().sure().boxes).max(1, initial=0) ** 2
    object_support = _USUAL_OBJECT_SCORE * seed_support
    if len(named):
        object_support = (named.scores * iou_xyxy(boxes, named.boxes) ** 2).max(axis=1)
    return {
        "quality": candidates.quality,
        "votes": np.log(candidates.votes),
        "purity": purity,
        "spill": spill,
        "part": wholes.max(axis=1) * (1 - candidates.twin),
        "seed_support": seed_support,
        "object_support": object_support,
    }


def score_masks(cues: dict[str, np.ndarray]) -> np.ndarray:
    log_odds = _BIAS + sum(weight * cues[name] for name, weight in _WEIGHTS.items())
    return 1 / (1 + np.exp(-np.asarray(log_odds)))


def pick_objects(candidates: Candidates, scores: np.ndarray, tags: Sequence[int]) -> ScoredBoxes:
    """The masks' boxes that greedy suppression keeps, best first, given (tags, N) `scores`."""
    both_ways = candidates.overlap, candidates.overlap.T
    touching = np.maximum(*both_ways) > _SAME_CLASS_OVERLAP
    touching |= are_nested(candidates.boxes)  # A saddle lies in a horse's box, but not in its mask.
    same_mask = np.minimum(*both_ways) > _SAME_MASK_OVERLAP
    left, picked = scores.copy(), []
    while left.max() > _DOUBTFUL_SCORE:
        row, mask = divmod(int(left.argmax()), left.shape[1])
        box = vote_xyxy(candidates.boxes[[mask]], candidates.boxes, scores[row] ** 2, _VOTE_IOU)
        picked.append(ScoredBoxes(box, tags[row], scores[row, mask]))
        left[row, touching[mask]] = 0
        left[:, same_mask[mask]] = 0
    return ScoredBoxes.join(picked)


def _runners_up(masks: ScoredBoxes, objects: ScoredBoxes) -> ScoredBoxes:
    """Distinct boxes of `masks` that are none of the `objects`, for later rounds to choose."""
    is_new = iou_xyxy(masks.boxes, objects.boxes).max(axis=1) < _DISTINCT_IOU
    masks = masks[is_new & (masks.scores > _CANDIDATE_SCORE)]
    return masks[nms_xyxy(masks.boxes, masks.scores, _DISTINCT_IOU)].with_fields(candidate=True)


def choose_objects(
    candidates: Candidates,
    class_maps: np.ndarray,
    tags: Sequence[int],
    seeds: ScoredBoxes,
    named: ScoredBoxes,
) -> ScoredBoxes:
    """New seed boxes, with at least one for each tag. Doubtful objects are marked to be ignored.

    Args:
        candidates: SAM's masks.
        class_maps: (tags, GRID, GRID), each with a peak of 1.
        tags: the image's classes.
        seeds: the boxes so far. All boxes here are in fractions of the image.
        named: the object prior's boxes, with a score for each tag for which it has a say.
    """
    own_seeds = [seeds[seeds.classes == tag] for tag in tags]
    scores = [
        score_masks(measure_cues(candidates, class_map, own, named[named.classes == tag]))
        for tag, class_map, own in zip(tags, class_maps, own_seeds, strict=True)
    ]
    objects, found = pick_objects(candidates, np.stack(scores), tags), []
    for tag, own, tag_scores in zip(tags, own_seeds, scores, strict=True):
        masked = objects[objects.classes == tag]
        if not len(masked):  # SAM sees no object here, as may happen with a texture.
            found.append(own)
            continue
        best = masked.scores.max()  # The tag vouches for this one.
        needed = min(max(_SURE_SCORE, _SURE_SHARE * best), best)
        masked = masked.with_fields(ignore=masked.scores < needed)
        others = ScoredBoxes(candidates.boxes, np.full(len(tag_scores), tag), tag_scores)
        found += [masked, _runners_up(others, masked.sure())]
    return ScoredBoxes.join(found)
