"""All that `spdl eval` says, and its copy in the run folder, which the report shows."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from ..errors import SpdlError
from ..readers.ground_truth import GroundTruth
from ..runs.folder import ModelFolder
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord
from .examples import choose_examples
from .metrics import average_precisions, coco_average_precisions, mean_or_none
from .outcomes import CAUSES, Outcome, confusion_matrix, counts, judge

logger = logging.getLogger(__name__)


def _summarise(
    detections: Sequence[ScoredBoxes],
    outcomes: Sequence[Outcome],
    classes: Sequence[str],
    thresholds: Sequence[float],
) -> dict[str, Any]:
    truths = [outcome.truth for outcome in outcomes]
    at_50 = average_precisions(detections, truths)
    at_75 = average_precisions(detections, truths, 0.75)
    coco = coco_average_precisions(detections, truths)
    matrix = confusion_matrix(outcomes, len(classes))
    causes = Counter(
        (int(outcome.found.classes[row]), cause)
        for outcome in outcomes
        for row, cause in outcome.causes().items()
    )
    return {
        "images": len(outcomes),
        "mAP": mean_or_none(at_50.values()),
        "AP": {classes[label]: value for label, value in at_50.items()},
        "AP75": mean_or_none(at_75.values()),
        "COCO_AP": mean_or_none(coco.values()),
        **counts(matrix),
        "classes": {
            name: {
                "AP": at_50.get(label),
                "AP75": at_75.get(label),
                "COCO_AP": coco.get(label),
                "threshold": float(thresholds[label]),
                **counts(matrix, label),
                "false_alarm_causes": {cause: causes[label, cause] for cause in CAUSES},
            }
            for label, name in enumerate(classes)
        },
        "confusion_matrix": matrix.tolist(),
        "classes_without_boxes": [name for label, name in enumerate(classes) if label not in at_50],
    }


def _count_trained_on(run: ModelFolder, records: Sequence[ImageRecord]) -> int:
    trained = run.records() if run.has_records() else []
    paths = {record.file_name for record in trained}
    digests = {record.digest for record in trained if record.digest}
    return sum(record.file_name in paths or record.digest in digests for record in records)


def record_evaluation(
    run: ModelFolder,
    name: str,
    records: Sequence[ImageRecord],
    detections: Sequence[ScoredBoxes],
    ground_truth: Sequence[GroundTruth],
    classes: Sequence[str],
    thresholds: Sequence[float],
    *,
    title: str | None = None,
    unknown_classes: Mapping[str, int] | None = None,
) -> dict[str, Any]:
    """Score detections, and keep the result for the report if the run folder can be written.

    Args:
        run: the run whose final model made the detections.
        name: the file's name, without its suffix. An earlier result of that name is replaced.
        records: the images.
        detections: each image's detections, with no score threshold applied.
        ground_truth: each image's true boxes.
        classes: the run's class names.
        thresholds: each class's default score threshold.
        title: what the report calls these images; by default `name`.
        unknown_classes: how many true boxes were left out, by the name of a class the run lacks.

    Returns:
        What `spdl eval --json` prints; docs/report.md lists the keys.
    """
    pairs = zip(detections, ground_truth, strict=True)
    outcomes = [judge(found, truth, thresholds) for found, truth in pairs]
    summary = _summarise(detections, outcomes, classes, thresholds) | {
        "unknown_classes": dict(unknown_classes or {}),
        "training_images": _count_trained_on(run, records),
    }
    stored = {
        "title": title or name,
        "time": datetime.now(UTC).isoformat(),
        "summary": summary,
        "examples": choose_examples(records, outcomes),
    }
    try:
        run.write_evaluation(name, stored)
    except SpdlError:
        logger.warning(f"{run.path} cannot be written, so its report will not show this result.")
    return summary
