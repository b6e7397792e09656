"""AP, CorLoc, Precision and proposal recall, in per cent. None means nothing to score against."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from detectron2.evaluation.pascal_voc_evaluation import voc_ap

from ..boxes import ScoredBoxes, inside_xyxy, iou_xyxy
from .truth import GroundTruth

_MATCH_IOU = 0.5


def mean_or_none(values: Iterable[float]) -> float | None:
    values = list(values)
    return float(np.mean(values)) if values else None


def _overlaps(found: ScoredBoxes, truth: GroundTruth) -> np.ndarray:
    return iou_xyxy(found.boxes, truth.boxes) * (found.classes[:, None] == truth.classes)


def is_correct(found: ScoredBoxes, truth: GroundTruth) -> np.ndarray:
    """For each box, whether it has IoU 0.5 or more with a true box of its class."""
    return _overlaps(found, truth).max(axis=1, initial=0) >= _MATCH_IOU


def corloc(top_boxes: Sequence[ScoredBoxes], truths: Sequence[GroundTruth]) -> float | None:
    """The mean over classes of the share of tagged images whose top box is correct."""
    hits = defaultdict(list)
    for found, truth in zip(top_boxes, truths, strict=True):
        for label, correct in zip(found.classes, is_correct(found, truth), strict=True):
            if label in truth.classes:
                hits[label].append(100.0 * correct)
    return mean_or_none(float(np.mean(values)) for values in hits.values())


def precision(selected: Sequence[ScoredBoxes], truths: Sequence[GroundTruth]) -> float | None:
    """The paper's Precision: the share of a selected set's boxes that are correct."""
    return mean_or_none(
        100.0 * correct
        for found, truth in zip(selected, truths, strict=True)
        if len(truth.boxes)
        for correct in is_correct(found, truth)
    )


def proposal_recall(proposals: Iterable[np.ndarray], truths: Sequence[GroundTruth]) -> float | None:
    return mean_or_none(
        100.0 * (best >= _MATCH_IOU)
        for boxes, truth in zip(proposals, truths, strict=True)
        for best in iou_xyxy(truth.boxes[~truth.difficult], boxes).max(axis=1, initial=0)
    )


def _judge(found: ScoredBoxes, truth: GroundTruth, lenient_on_small: bool) -> np.ndarray:
    """1 for a hit, 0 for a false alarm and -1 for a detection that does not count."""
    verdicts = np.zeros(len(found), int)
    if not len(truth.boxes):
        return verdicts
    needed = np.full(len(truth.boxes), _MATCH_IOU)
    if lenient_on_small:
        sides = truth.boxes[:, 2:] - truth.boxes[:, :2]
        needed = np.minimum(needed, sides.prod(axis=1) / (sides + 10).prod(axis=1))
    overlaps = _overlaps(found, truth) * ~truth.crowd
    overlaps[overlaps < needed] = 0
    crowds = truth.crowd & (found.classes[:, None] == truth.classes)
    verdicts[(crowds & (inside_xyxy(found.boxes, truth.boxes) >= _MATCH_IOU)).any(axis=1)] = -1
    taken = set()
    for row in np.argsort(-found.scores, kind="stable"):
        if overlaps[row, best := int(overlaps[row].argmax())]:
            verdicts[row] = -1 if truth.difficult[best] else int(best not in taken)
            taken.add(best)
            if lenient_on_small:  # ILSVRC lets a later detection try the next best object.
                overlaps[:, best] = 0
    return verdicts


def average_precisions(
    detections: Sequence[ScoredBoxes], truths: Sequence[GroundTruth], *, ilsvrc: bool = False
) -> dict[int, float]:
    """The area under each class's precision-recall curve at IoU 0.5, as in VOC since 2010.

    Only classes with true boxes appear. `ilsvrc` applies that challenge's rule for small objects.
    """
    pairs = zip(detections, truths, strict=True)
    verdicts = np.concatenate([_judge(found, truth, ilsvrc) for found, truth in pairs])
    found = ScoredBoxes.join(detections)
    order = np.argsort(-found.scores, kind="stable")
    order = order[verdicts[order] >= 0]
    objects = np.concatenate([truth.classes[~truth.difficult] for truth in truths])
    results = {}
    for label, count in zip(*np.unique(objects, return_counts=True), strict=True):
        hits = verdicts[order[found.classes[order] == label]].cumsum()
        results[int(label)] = 100 * float(voc_ap(hits / count, hits / np.arange(1, len(hits) + 1)))
    return results
