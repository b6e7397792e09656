"""AP, CorLoc, Precision and proposal recall, in per cent. None means nothing to score against."""

import contextlib
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from detectron2.evaluation.pascal_voc_evaluation import voc_ap
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ..readers.ground_truth import GroundTruth
from ..structures.boxes import ScoredBoxes, inside_xyxy, iou_xyxy

MATCH_IOU = 0.5
HIT, FALSE_ALARM, NOT_COUNTED = 1, 0, -1
_ILSVRC_SLACK = 10  # Pixels by which a small object's box may be too wide, and too high.


class Matches(NamedTuple):
    """How one image's N detections met its objects."""

    verdicts: np.ndarray  # (N,) HIT, FALSE_ALARM or NOT_COUNTED.
    objects: np.ndarray  # (N,) the row of the true box that each hit found, and -1 for the rest.


def mean_or_none(values: Iterable[float]) -> float | None:
    values = list(values)
    return float(np.mean(values)) if values else None


def _overlaps(found: ScoredBoxes, truth: GroundTruth) -> np.ndarray:
    """(N, T) IoUs, and 0 where the classes differ."""
    same_class = found.classes[:, None] == truth.classes
    return np.where(same_class, iou_xyxy(found.boxes, truth.boxes), 0)


def is_correct(found: ScoredBoxes, truth: GroundTruth) -> np.ndarray:
    """For each box, whether it has IoU 0.5 or more with a true box of its class."""
    return _overlaps(found, truth).max(axis=1, initial=0) >= MATCH_IOU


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
    """The share of objects that have IoU 0.5 or more with some proposal."""
    return mean_or_none(
        100.0 * (best >= MATCH_IOU)
        for boxes, truth in zip(proposals, truths, strict=True)
        for best in iou_xyxy(truth.boxes[~truth.difficult], boxes).max(axis=1, initial=0)
    )


def match(
    found: ScoredBoxes, truth: GroundTruth, iou: float = MATCH_IOU, *, ilsvrc: bool = False
) -> Matches:
    """Match as PASCAL VOC does: best score first, each detection to the object it overlaps most.

    A second detection of an object is a false alarm. One of a difficult object, or inside a
    crowd, is not counted.
    """
    verdicts, objects = np.full(len(found), FALSE_ALARM), np.full(len(found), -1)
    needed = np.full(len(truth.boxes), iou)
    if ilsvrc:
        sides = truth.boxes[:, 2:] - truth.boxes[:, :2]
        needed = np.minimum(needed, sides.prod(axis=1) / (sides + _ILSVRC_SLACK).prod(axis=1))
    overlaps = _overlaps(found, truth)
    overlaps[(overlaps < needed) | truth.crowd] = 0
    own_crowds = truth.crowd & (found.classes[:, None] == truth.classes)
    in_crowd = own_crowds & (inside_xyxy(found.boxes, truth.boxes) >= iou)
    verdicts[in_crowd.any(axis=1)] = NOT_COUNTED

    order, taken = np.argsort(-found.scores, kind="stable"), set()
    for row in order[overlaps.any(axis=1)[order]]:
        best = int(overlaps[row].argmax())
        if not overlaps[row, best]:
            continue
        if truth.difficult[best]:
            verdicts[row] = NOT_COUNTED
        elif best in taken:
            verdicts[row] = FALSE_ALARM
        else:
            verdicts[row], objects[row] = HIT, best
            taken.add(best)
        if ilsvrc:  # That challenge lets a later detection try the next best object.
            overlaps[:, best] = 0
    return Matches(verdicts, objects)


def average_precisions(
    detections: Sequence[ScoredBoxes],
    truths: Sequence[GroundTruth],
    iou: float = MATCH_IOU,
    *,
    ilsvrc: bool = False,
) -> dict[int, float]:
    """The area under each class's precision-recall curve, as in VOC since 2010.

    Args:
        detections: each image's detections, with no score threshold applied.
        truths: each image's true boxes.
        iou: the overlap that a hit needs.
        ilsvrc: whether to apply that challenge's more lenient rule for small objects.

    Returns:
        AP by class index. Only classes with true boxes appear.
    """
    pairs = zip(detections, truths, strict=True)
    verdicts = np.concatenate([match(*pair, iou, ilsvrc=ilsvrc).verdicts for pair in pairs])
    found = ScoredBoxes.join(detections)
    order = np.argsort(-found.scores, kind="stable")
    order = order[verdicts[order] != NOT_COUNTED]
    objects = np.concatenate([truth.classes[~truth.difficult] for truth in truths])
    results = {}
    for label, count in zip(*np.unique(objects, return_counts=True), strict=True):
        ranked = order[found.classes[order] == label]
        hits = np.cumsum(verdicts[ranked] == HIT)
        recalls, precisions = hits / count, hits / np.arange(1, len(hits) + 1)
        results[int(label)] = 100 * float(voc_ap(recalls, precisions))
    return results


def _as_coco(annotations: list[dict[str, Any]], images: int, labels: Sequence[int]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(images)],
        "categories": [{"id": label} for label in labels],
        "annotations": [item | {"id": number} for number, item in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco


def _annotation(image: int, box: np.ndarray, label: int, **more: Any) -> dict[str, Any]:
    x1, y1, x2, y2 = box.tolist()
    return {
        "image_id": image,
        "category_id": int(label),
        "bbox": [x1, y1, x2 - x1, y2 - y1],
        **more,
    }


def coco_average_precisions(
    detections: Sequence[ScoredBoxes], truths: Sequence[GroundTruth]
) -> dict[int, float]:
    """Each class's AP over IoU 0.5 to 0.95, by pycocotools. Only classes with true boxes appear."""
    labels = sorted({int(x) for truth in truths for x in truth.classes[~truth.difficult]})
    if not labels:
        return {}
    # COCO has no difficult objects, but treats one whose area is out of range in the same way.
    in_range, out_of_range = 1, -1
    true_boxes = [
        _annotation(image, box, label, iscrowd=int(crowd), area=out_of_range if hard else in_range)
        for image, truth in enumerate(truths)
        for box, label, hard, crowd in zip(
            truth.boxes, truth.classes, truth.difficult, truth.crowd, strict=True
        )
    ]
    found_boxes = [
        _annotation(image, box, label, score=float(score), area=in_range)
        for image, found in enumerate(detections)
        for box, label, score in zip(found.boxes, found.classes, found.scores, strict=True)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        sets = [_as_coco(boxes, len(truths), labels) for boxes in (true_boxes, found_boxes)]
        evaluator = COCOeval(*sets, iouType="bbox")
        # Only what the headline figure needs: objects of all sizes, and 100 detections.
        evaluator.params.areaRng = evaluator.params.areaRng[:1]
        evaluator.params.maxDets = evaluator.params.maxDets[-1:]
        evaluator.evaluate()
        evaluator.accumulate()
    curves = evaluator.eval["precision"]  # (IoUs, recalls, classes, 1, 1)
    return {label: 100 * float(curves[:, :, column].mean()) for column, label in enumerate(labels)}


def detection_scores(
    detections: Sequence[ScoredBoxes], truths: Sequence[GroundTruth], classes: Sequence[str]
) -> dict[str, Any]:
    """{"mAP": at IoU 0.5, "AP75", "COCO_AP": over IoU 0.5 to 0.95, "AP": at 0.5, by class name}."""
    at_50 = average_precisions(detections, truths)
    return {
        "mAP": mean_or_none(at_50.values()),
        "AP75": mean_or_none(average_precisions(detections, truths, 0.75).values()),
        "COCO_AP": mean_or_none(coco_average_precisions(detections, truths).values()),
        "AP": {classes[label]: value for label, value in at_50.items()},
    }
