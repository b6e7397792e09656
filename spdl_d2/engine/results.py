"""Writing a run's stages, and at the end its labels, into its folder."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from detectron2.utils.events import get_event_storage
from tabulate import tabulate

from ..evaluation.audit import audit_tags
from ..evaluation.thresholds import thresholds_from_tags
from ..runs.folder import ModelFolder
from ..runs.images import Peaks
from ..runs.tag_audit import write_tag_audit
from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..utils.passes import on_main_rank
from .prepare import Prepared
from .stages import Stage, StageHook

logger = logging.getLogger(__name__)
_MEASURES = {"mAP": "mAP", "AP75": "AP75", "CorLoc": "CorLoc", "precision": "Precision"}


def stage_table(stages: Sequence[dict[str, Any]]) -> str:
    """The stages' figures as text, without the measures that nothing was scored by."""
    measured = [key for key in _MEASURES if any(x.get(key) is not None for x in stages)]
    rows = [
        [
            stage["name"],
            *(stage.get(key) for key in measured),
            stage["selected_images"],
            len(stage["selected_classes"]),
            round(stage["seconds"]),
        ]
        for stage in stages
    ]
    headers = ["stage", *(_MEASURES[key] for key in measured), "images", "classes", "seconds"]
    return tabulate(rows, headers, floatfmt=".1f", missingval="-")


def _peaks(found: ScoredBoxes) -> Peaks:
    classes = found.classes.tolist()
    return Peaks(
        dict(zip(classes, found.scores.astype(float).round(3).tolist(), strict=True)),
        dict(zip(classes, found.boxes.astype(float).round(1).tolist(), strict=True)),
    )


class ResultsHook(StageHook):
    """Writes results.json and each stage's boxes. docs/runs.md describes the files."""

    def after_stage(self, prepared: Prepared, stage: Stage, results: dict[str, Any]) -> None:
        on_main_rank(lambda: self._write_stage(prepared, stage, results))
        if stage.is_last:
            on_main_rank(lambda: self._write_labels(prepared, stage))

    def _write_stage(self, prepared: Prepared, stage: Stage, results: dict[str, Any]) -> None:
        run, images = ModelFolder(prepared.cfg.OUTPUT_DIR), prepared.data.train
        samples = [prepared.samples[index] for index in stage.trained_on]
        boxes = list(stage.trained_on.values())
        run.write_trained_on(stage.name, samples, boxes, images.classes)
        if stage.findings:
            top = [findings.top_boxes for findings in stage.findings[: len(images.records)]]
            run.write_top_boxes(stage.name, images.records, top, images.classes)
        run.write_results(results)
        for key in (*_MEASURES, "selected_images"):
            if (value := stage.figures.get(key)) is not None:
                get_event_storage().put_scalar(f"stages/{key}", value, smoothing_hint=False)
        logger.info(f"{stage.name} is done:\n{stage_table([stage.figures])}")

    def _write_labels(self, prepared: Prepared, stage: Stage) -> None:
        """All that `label`, `report` and `predict` need, so that none needs the training set."""
        run, images = ModelFolder(prepared.cfg.OUTPUT_DIR), prepared.data.train
        records, classes = images.records, images.classes
        assert stage.findings is not None
        mined = stage.mined[: len(records)]
        found = [findings.found for findings in stage.findings[: len(records)]]
        labels = [
            x.boxes.plain("agreement", "masks") if record.verified is None else x.boxes
            for x, record in zip(mined, records, strict=True)
        ]
        run.write_labels(records, labels, classes)
        if any(x.samples for x in mined):
            run.write_samples(records, [x.samples or NO_BOXES for x in mined], classes)

        peaks = np.zeros((len(records), len(classes)), np.float32)
        for row, boxes in zip(peaks, found, strict=True):
            row[boxes.classes] = boxes.scores
        thresholds = thresholds_from_tags(peaks, images.tags)
        run.write_classes(classes, thresholds)
        run.write_records(records, list(map(_peaks, found)))
        if prepared.evidence:
            write_tag_audit(run, audit_tags(images, prepared.evidence, peaks))
        run.write_resolved_settings(prepared.model.resolved_settings())
