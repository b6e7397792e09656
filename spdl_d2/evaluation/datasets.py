"""Scoring detections on a registered data set, with the evaluator that its field uses."""

import contextlib
import io
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import MetadataCatalog
from detectron2.evaluation import COCOEvaluator, PascalVOCDetectionEvaluator
from detectron2.evaluation.pascal_voc_evaluation import voc_eval

from ..boxes import ScoredBoxes
from ..data.records import ImageRecord, TaggedSet
from ..data.voc import has_voc_layout
from ..errors import SpdlError
from ..utils.files import write_text
from .metrics import average_precisions, mean_or_none
from .truth import GroundTruth, load_ground_truth


class _VocEvaluator(PascalVOCDetectionEvaluator):
    """Detectron2's evaluator, with scores left unrounded and AP kept per class."""

    def add(self, record: ImageRecord, found: ScoredBoxes) -> None:
        one_based = found.boxes + np.array([1, 1, 0, 0])
        for box, label, score in zip(one_based, found.classes, found.scores, strict=True):
            corners = " ".join(f"{value:.1f}" for value in box)
            self._predictions[int(label)].append(f"{record.image_id} {score:.8f} {corners}")

    def write_results(self, folder: Path, prefix: str = "") -> None:
        for label, name in enumerate(self._class_names):
            lines = "".join(f"{line}\n" for line in self._predictions[label])
            write_text(folder / f"{prefix}{name}.txt", lines)

    def per_class(self, ids: Sequence[str], labels: Sequence[int]) -> dict[int, float]:
        with tempfile.TemporaryDirectory() as folder:
            listing, template = Path(folder, "images.list"), f"{folder}/{{}}.txt"
            listing.write_text("\n".join(ids))
            self.write_results(Path(folder))
            files = template, self._anno_file_template, str(listing)
            return {
                label: 100
                * float(voc_eval(*files, self._class_names[label], 0.5, self._is_2007)[2])
                for label in labels
            }


def _voc(
    name: str,
    records: list[ImageRecord],
    found: Sequence[ScoredBoxes],
    truths: list[GroundTruth],
    out: Path,
) -> dict[int, float]:
    evaluator = _VocEvaluator(name)
    evaluator.reset()
    for record, boxes in zip(records, found, strict=True):
        evaluator.add(record, boxes)
    metadata = MetadataCatalog.get(name)
    if metadata.get("private_boxes"):
        folder = out / "results" / Path(metadata.dirname).name / "Main"
        # comp4 is the server's track for detectors that were pretrained on other data.
        evaluator.write_results(folder, f"comp4_det_{metadata.split}_")
        return {}
    labels = np.unique(np.concatenate([truth.classes[~truth.difficult] for truth in truths]))
    try:
        return evaluator.per_class([str(record.image_id) for record in records], labels.tolist())
    except (AttributeError, TypeError, ValueError) as error:
        raise SpdlError(
            f"Detectron2's VOC evaluator cannot read {metadata.dirname}/Annotations: it needs "
            "pose, truncated and difficult tags, and whole numbers. Mend the files, or empty "
            "DATASETS.TEST and use `spdl eval`, which accepts them."
        ) from error


def _coco(name: str, records: list[ImageRecord], found: Sequence[ScoredBoxes], out: Path) -> Any:
    evaluator = COCOEvaluator(
        name, ("bbox",), distributed=False, output_dir=str(out / "inference"), use_fast_impl=False
    )
    evaluator.reset()
    for record, boxes in zip(records, found, strict=True):
        instances = boxes.to_instances(record.height, record.width)
        evaluator.process([{"image_id": record.image_id}], [{"instances": instances}])
    # Older COCO files have no "info", on which pycocotools insists.
    evaluator._coco_api.dataset.setdefault("info", {})
    with contextlib.redirect_stdout(io.StringIO()):
        results = evaluator.evaluate(img_ids=[record.image_id for record in records])
    return {key: float(value) for key, value in results["bbox"].items() if np.isfinite(value)}


def score_dataset(
    name: str, images: TaggedSet, detections: Sequence[ScoredBoxes], out: Path
) -> dict[str, Any]:
    """{"mAP": at IoU 0.5, "AP": by class name}, and for COCO its own measures under "COCO"."""
    records, metadata = images.records, MetadataCatalog.get(name)
    truths = load_ground_truth([name], records, images.classes)
    if has_voc_layout(name):
        aps = _voc(name, records, detections, truths, out)
    else:
        ilsvrc = metadata.get("evaluator_type") == "ilsvrc"
        aps = average_precisions(detections, truths, ilsvrc=ilsvrc)
    results: dict[str, Any] = {
        "mAP": mean_or_none(aps.values()),
        "AP": {images.classes[label]: value for label, value in aps.items()},
    }
    if metadata.get("evaluator_type") == "coco" and aps:
        results["COCO"] = _coco(name, records, detections, out)
        results["mAP"] = results["COCO"].get("AP50", 0.0)
    return results
