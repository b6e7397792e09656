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
from .outcomes import CAUSES, Outcome, confusion_matrix, count_errors, counts, f1_curve, judge
from .trained_on import images_to_score, were_trained_on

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
    errors = count_errors(outcomes, len(classes))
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
        "count_error": float(errors.sum()),
        "F1_curve": f1_curve(detections, truths),
        "classes": {
            name: {
                "AP": at_50.get(label),
                "AP75": at_75.get(label),
                "COCO_AP": coco.get(label),
                "threshold": float(thresholds[label]),
                **counts(matrix, label),
                "count_error": float(errors[label]),
                "false_alarm_causes": {cause: causes[label, cause] for cause in CAUSES},
            }
            for label, name in enumerate(classes)
        },
        "confusion_matrix": matrix.tolist(),
        "classes_without_boxes": [name for label, name in enumerate(classes) if label not in at_50],
    }


def record_evaluation(
    run: ModelFolder,
    name: str | None,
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
            With None, the result is not kept.
        records: the images. Those that the run was trained on are left out, unless all are.
        detections: each image's detections, with no score threshold applied.
        ground_truth: each image's true boxes.
        classes: the run's class names.
        thresholds: each class's score threshold.
        title: what the report calls these images; by default `name`.
        unknown_classes: how many true boxes were left out, by the name of a class the run lacks.

    Returns:
        What `spdl eval --json` prints; docs/report.md lists the keys.
    """
    trained = run.first.records() if run.first.has_records() else []
    kept = images_to_score(records, ground_truth, trained)
    left_out = [records[index].name for index in sorted(set(range(len(records))) - set(kept))]
    records, detections = [records[x] for x in kept], [detections[x] for x in kept]
    outcomes = [
        judge(x, ground_truth[i], thresholds) for x, i in zip(detections, kept, strict=True)
    ]
    summary = _summarise(detections, outcomes, classes, thresholds) | {
        "unknown_classes": dict(unknown_classes or {}),
        "training_images": sum(were_trained_on(records, trained)),
        "trained_on": left_out,
    }
    if name is None:
        return summary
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
