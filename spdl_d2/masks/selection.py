"""Which of SAM's masks are the tagged objects."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..structures.boxes import ScoredBoxes, iou_xyxy, nms_xyxy, vote_xyxy
from .candidates import Candidates

# What each cue adds to a mask's log-odds of being one whole object of a class.
_WEIGHTS = {
    "quality": 4.0,
    "purity": 4.0,
    "votes": 0.6,
    "seed_support": 0.5,
    "wholeness": 3.0,
    "part": -3.0,
    "blending": -1.8,
    "borders": -0.3,
}
_BIAS = -8.5
_SUPPORT_IOU = 0.6
_BORDER = 0.01  # A box this near to a side of the image touches it.
_PURITY_FLOOR = 0.02
# What a mask must score to be an object, to be kept out of the background, and to be a candidate.
_SURE_SCORE, _DOUBTFUL_SCORE, _CANDIDATE_SCORE = 0.5, 0.3, 0.15
_SURE_SHARE = 0.7  # An object also needs this share of its tag's best score in the image.
_DISTINCT_IOU = 0.6
_SAME_CLASS_OVERLAP = 0.3  # Of the smaller mask. Objects of one class share no more than this.
_SAME_MASK_OVERLAP = 0.75  # Of the larger mask. One object cannot be of two classes.
_VOTE_IOU = 0.85


def measure_cues(
    candidates: Candidates, class_map: np.ndarray, seed_boxes: np.ndarray
) -> dict[str, np.ndarray]:
    """Each of _WEIGHTS' cues for each mask, from one class's map and its (S, 4) seed boxes."""
    boxes, cells = candidates.boxes, candidates.cells
    purity = cells @ class_map.ravel() / cells.sum(axis=1)  # The map's mean within the mask.
    # A mask is a mere part if a good larger one is as much of this class, unless it has a twin.
    as_pure = np.minimum(purity / (purity[:, None] + _PURITY_FLOOR), 1) ** 2
    wholes = np.where(candidates.is_part, candidates.quality * candidates.wholeness * as_pure, 0)
    return {
        "quality": candidates.quality,
        "purity": purity,
        "votes": np.log(candidates.votes),
        "seed_support": np.log1p((iou_xyxy(boxes, seed_boxes) > _SUPPORT_IOU).sum(axis=1)),
        "wholeness": candidates.wholeness,
        "part": wholes.max(axis=1) * (1 - candidates.twin),
        "blending": candidates.blending,
        "borders": np.hstack([boxes[:, :2] < _BORDER, boxes[:, 2:] > 1 - _BORDER]).sum(axis=1),
    }


def score_masks(cues: dict[str, np.ndarray]) -> np.ndarray:
    log_odds = _BIAS + sum(weight * cues[name] for name, weight in _WEIGHTS.items())
    return 1 / (1 + np.exp(-np.asarray(log_odds)))


def pick_objects(candidates: Candidates, scores: np.ndarray, tags: Sequence[int]) -> ScoredBoxes:
    """The masks' boxes that greedy suppression keeps, best first, given (tags, N) `scores`."""
    both_ways = candidates.overlap, candidates.overlap.T
    touching = np.maximum(*both_ways) > _SAME_CLASS_OVERLAP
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
    candidates: Candidates, class_maps: np.ndarray, tags: Sequence[int], seeds: ScoredBoxes
) -> ScoredBoxes:
    """New seed boxes, with at least one for each tag. Doubtful objects are marked to be ignored.

    Args:
        candidates: SAM's masks.
        class_maps: (tags, GRID, GRID), each with a peak of 1.
        tags: the image's classes.
        seeds: the boxes that the class maps alone gave. Like the result, in fractions of the image.
    """
    own_seeds = [seeds[seeds.classes == tag] for tag in tags]
    scores = [
        score_masks(measure_cues(candidates, class_map, own.sure().boxes))
        for class_map, own in zip(class_maps, own_seeds, strict=True)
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


def poorly_masked_classes(
    seeds: Sequence[ScoredBoxes], chosen: Sequence[ScoredBoxes], trusted_score: float
) -> list[int]:
    """The classes in which SAM sees no whole objects, as when it outlines the plates on a table.

    Whole classes are judged, since one image's poor mask is often still better than its seed box.

    Args:
        seeds: each image's boxes from the class maps alone.
        chosen: what `choose_objects` made of them.
        trusted_score: what the best mask of a class must score in its median image.
    """
    best_scores = defaultdict(list)
    for before, after in zip(seeds, chosen, strict=True):
        for label in np.unique(after.classes).tolist():
            old, new = before[before.classes == label], after[after.classes == label]
            if len(old) != len(new) or not np.allclose(old.scores, new.scores):  # They are masks'.
                best_scores[label].append(new.without_candidates().scores.max())
    return sorted(label for label, x in best_scores.items() if np.median(x) < trusted_score)
