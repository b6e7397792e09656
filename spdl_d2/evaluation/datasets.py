"""Scoring detections on a registered data set, with the evaluator that its field uses."""

import contextlib
import io
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import MetadataCatalog
from detectron2.evaluation import COCOEvaluator
from detectron2.evaluation.pascal_voc_evaluation import parse_rec, voc_eval

from ..datasets.registered import load_ground_truth
from ..datasets.voc import has_voc_layout
from ..readers.ground_truth import GroundTruth
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord, TaggedSet
from ..utils.files import write_text
from .metrics import average_precisions, mean_or_none

_IOUS = (0.5, 0.75)
_TO_VOC = np.array([1, 1, 0, 0])  # VOC counts pixels from 1, and includes the last.
_VOC_OBJECT = (
    "<object><name>{}</name><pose/><truncated>0</truncated><difficult>{:d}</difficult><bndbox>"
    "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)
ApByClass = dict[int, float]


def _voc_results(ids: Sequence[object], detections: Sequence[ScoredBoxes], label: int) -> str:
    """One class's detections as the devkit takes them. Detectron2 would round the scores."""
    lines = []
    for image_id, found in zip(ids, detections, strict=True):
        rows = found.classes == label
        for box, score in zip(found.boxes[rows] + _TO_VOC, found.scores[rows], strict=True):
            lines.append(f"{image_id} {score:.8f} {' '.join(f'{value:.1f}' for value in box)}\n")
    return "".join(lines)


def _voc_annotation(truth: GroundTruth) -> str:
    corners = np.round(truth.boxes + _TO_VOC).astype(int)
    objects = zip(truth.classes, truth.difficult.tolist(), corners, strict=True)
    items = (_VOC_OBJECT.format(label, difficult, *box) for label, difficult, box in objects)
    return f"<annotation>{''.join(items)}</annotation>"


def _score_voc(
    detections: Sequence[ScoredBoxes], ground_truth: Sequence[GroundTruth], year: int
) -> list[ApByClass]:
    """Detectron2's VOC evaluation at each of `_IOUS`.

    It needs tags that many files lack, whole numbers, and ids without spaces. So it is given a
    clean copy of the ground truth, in which images and classes go by number.
    """
    counted = np.concatenate([truth.classes[~truth.difficult] for truth in ground_truth])
    labels, ids = np.unique(counted).tolist(), range(len(ground_truth))
    with tempfile.TemporaryDirectory() as folder:
        for image_id, truth in enumerate(ground_truth):
            Path(folder, f"{image_id}.xml").write_text(_voc_annotation(truth))
        for label in labels:
            Path(folder, f"{label}.txt").write_text(_voc_results(ids, detections, label))
        Path(folder, "ids").write_text("\n".join(map(str, ids)))
        files = f"{folder}/{{}}.txt", f"{folder}/{{}}.xml", f"{folder}/ids"
        aps = [
            {x: 100 * float(voc_eval(*files, str(x), iou, year == 2007)[2]) for x in labels}
            for iou in _IOUS
        ]
    parse_rec.cache_clear()  # It would keep every stage's copy.
    return aps


def _write_for_server(
    name: str, images: TaggedSet, detections: Sequence[ScoredBoxes], out: Path
) -> None:
    metadata, ids = MetadataCatalog.get(name), [record.image_id for record in images.records]
    folder = out / "results" / Path(metadata.dirname).name / "Main"
    for label, class_name in enumerate(images.classes):
        # comp4 is the server's track for detectors that were pretrained on other data.
        path = folder / f"comp4_det_{metadata.split}_{class_name}.txt"
        write_text(path, _voc_results(ids, detections, label))


def _complete_for_pycocotools(dataset: dict[str, Any]) -> None:
    """It needs "info", "area" and "iscrowd", and takes a match with the id 0 for no match."""
    dataset.setdefault("info", {})
    boxed = [item for item in dataset["annotations"] if item.get("bbox")]
    for number, item in enumerate(boxed, 1):
        x, y, width, height = map(float, item["bbox"])
        item["bbox"] = [min(x, x + width), min(y, y + height), abs(width), abs(height)]
        item["area"] = abs(float(item.get("area") or width * height))
        item["iscrowd"], item["id"] = int(item.get("iscrowd") or 0), number
    dataset["annotations"] = [item for item in boxed if item["bbox"][2] and item["bbox"][3]]


def _score_coco(
    name: str, records: Sequence[ImageRecord], detections: Sequence[ScoredBoxes], out: Path
) -> dict[str, float]:
    evaluator = COCOEvaluator(
        name, ("bbox",), distributed=False, output_dir=str(out / "inference"), use_fast_impl=False
    )
    evaluator.reset()
    for record, boxes in zip(records, detections, strict=True):
        instances = boxes.to_instances(record.height, record.width)
        evaluator.process([{"image_id": record.image_id}], [{"instances": instances}])
    with contextlib.redirect_stdout(io.StringIO()):
        _complete_for_pycocotools(evaluator._coco_api.dataset)
        evaluator._coco_api.createIndex()
        results = evaluator.evaluate(img_ids=[record.image_id for record in records])
    return {key: float(x) for key, x in results.get("bbox", {}).items() if np.isfinite(x)}


def _summary(loose: ApByClass, strict: ApByClass, classes: Sequence[str]) -> dict[str, Any]:
    return {
        "mAP": mean_or_none(loose.values()),
        "AP75": mean_or_none(strict.values()),
        "AP": {classes[label]: value for label, value in loose.items()},
    }


def score_boxes(
    detections: Sequence[ScoredBoxes], ground_truth: Sequence[GroundTruth], classes: Sequence[str]
) -> dict[str, Any]:
    """As `score_dataset`, for images that belong to no registered set."""
    loose, strict = (average_precisions(detections, ground_truth, iou) for iou in _IOUS)
    return _summary(loose, strict, classes)


def score_dataset(
    name: str, images: TaggedSet, detections: Sequence[ScoredBoxes], out: Path
) -> dict[str, Any]:
    """Score the detections of each of `images`, which come from the registered set `name`.

    Returns:
        "mAP" at IoU 0.5, "AP75" at IoU 0.75, "AP" at 0.5 by class name, and for COCO its own
        measures under "COCO". The means are None for a set with no boxes.
    """
    metadata = MetadataCatalog.get(name)
    ground_truth = load_ground_truth([name], images.records, images.classes)
    if metadata.get("private_boxes"):
        _write_for_server(name, images, detections, out)
    if has_voc_layout(name):
        loose, strict = _score_voc(detections, ground_truth, int(metadata.year))
    else:
        is_ilsvrc = metadata.get("evaluator_type") == "ilsvrc"
        loose = average_precisions(detections, ground_truth, ilsvrc=is_ilsvrc)
        strict = average_precisions(detections, ground_truth, iou=_IOUS[1])
    results = _summary(loose, strict, images.classes)
    if metadata.get("evaluator_type") == "coco" and loose:
        results["COCO"] = coco = _score_coco(name, images.records, detections, out)
        results["mAP"], results["AP75"] = coco.get("AP50", 0.0), coco.get("AP75", 0.0)
    return results
