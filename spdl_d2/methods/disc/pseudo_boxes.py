"""From the conditional net's samples to pseudo-boxes, and to how far the samples agree."""

from collections.abc import Sequence

import numpy as np

from ...structures.boxes import Regions, ScoredBoxes, drop_nested, iou_xyxy, nms_xyxy, vote_xyxy

_SAME_BOX_IOU = 0.5
_NMS_IOU = 0.3
_POOL_FACTOR = 4  # Candidates are picked from so many times as many proposals...
_DISTINCT_IOU = 0.6  # ...by NMS at this IoU.
_SNAP_SHARPNESS = 4  # A power of the IoU, so that the nearest seed boxes outvote the rest.


def _iou_within_class(a: ScoredBoxes, b: ScoredBoxes) -> np.ndarray:
    return iou_xyxy(a.boxes, b.boxes) * (a.classes[:, None] == b.classes)


def choose_candidates(regions: Regions, tags: Sequence[int], count: int) -> np.ndarray:
    """The boxes to sample among: for each tag an equal number of the best distinct proposals."""
    rows = [np.zeros(0, int)]
    for tag in tags:
        best = np.argsort(-regions.scores[:, tag], kind="stable")[: _POOL_FACTOR * count]
        distinct = nms_xyxy(regions.proposals[best], regions.scores[best, tag], _DISTINCT_IOU)
        rows.append(best[distinct[: max(count // len(tags), len(tags))]])
    return regions.proposals[np.unique(np.concatenate(rows))]


def sample_to_boxes(regions: Regions, labels: np.ndarray, min_score: float) -> ScoredBoxes:
    """A labelling's objects after NMS. A tag's best box stays however low it scores."""
    found = []
    for tag in np.unique(labels[labels < regions.scores.shape[1]]):
        rows = np.flatnonzero(labels == tag)
        boxes, scores = regions.boxes[rows, tag], regions.scores[rows, tag]
        kept = nms_xyxy(boxes, scores, _NMS_IOU)
        kept = kept[drop_nested(boxes[kept]) & (scores[kept] >= min(min_score, scores.max()))]
        found.append(ScoredBoxes(boxes[kept], labels[rows[kept]], scores[kept]))
    return ScoredBoxes.join(found)


def snap(found: ScoredBoxes, seeds: ScoredBoxes) -> ScoredBoxes:
    """Move each box onto the seed boxes of its class that it overlaps; with none it is ignored.

    A tag is never left without a sure box. Seed boxes that the sample passed over are added as
    boxes to ignore, or an image's second and third object would be taught as background.
    """
    sure, main = seeds.sure(), seeds.without_candidates()
    overlaps = _iou_within_class(found, sure)
    boxes = vote_xyxy(found.boxes, sure.boxes, overlaps**_SNAP_SHARPNESS, _SAME_BOX_IOU)
    ignore = overlaps.max(axis=1, initial=0) <= _SAME_BOX_IOU
    for tag in np.setdiff1d(found.classes, found.classes[~ignore]):
        ignore[np.argmax(np.where(found.classes == tag, found.scores, -1))] = False
    moved = ScoredBoxes(boxes, found.classes, found.scores, ignore=ignore)
    passed_over = main[_iou_within_class(main, moved).max(axis=1, initial=0) <= _SAME_BOX_IOU]
    return ScoredBoxes.join([moved, passed_over.with_fields(ignore=True)])


def agreement(found: ScoredBoxes, samples: Sequence[ScoredBoxes]) -> np.ndarray:
    """For each box, the mean over the samples of its best IoU with a box of its class."""
    return np.mean([_iou_within_class(found, x).max(axis=1, initial=0) for x in samples], axis=0)
