"""Writing a run's stages, and at the end its labels, into its folder."""

import logging
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from detectron2.utils.events import get_event_storage
from tabulate import tabulate

from ..datasets.registered import fixed_subset
from ..evaluation.audit import audit_tags
from ..evaluation.thresholds import fit_to_boxes, fit_to_unseen, thresholds_from_tags
from ..runs.folder import ModelFolder
from ..runs.images import Peaks
from ..runs.tag_audit import write_tag_audit
from ..runs.unseen import Unseen, write_unseen
from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..structures.evidence import class_mask
from ..structures.records import ImageRecord
from ..utils.passes import on_main_rank
from .holding_out import unseen_images
from .mining import map_scorers
from .prepare import Prepared
from .stages import Stage, StageHook

logger = logging.getLogger(__name__)
_MOST_BOXED_IMAGES = 300  # On which the thresholds are fitted.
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


def _peak_scores(prepared: Prepared, stage: Stage) -> np.ndarray:
    """(N, K): each class's top score in each training image."""
    peaks = np.zeros((len(prepared.data.train.records), len(prepared.data.classes)), np.float32)
    for row, findings in zip(peaks, stage.findings or (), strict=False):  # Flipped copies follow.
        row[findings.found.classes] = findings.found.scores
    return peaks


def _thresholds(prepared: Prepared, peaks: np.ndarray) -> tuple[list[float], Unseen]:
    """All ranks call this, since they share the detecting."""

    def detect(records: Sequence[ImageRecord]) -> Sequence[ScoredBoxes]:
        model, source = prepared.model, prepared.source
        return map_scorers(model, source, records, lambda _, x: x.detect(), "Thresholds")

    samples, class_count = prepared.samples[: len(peaks)], peaks.shape[1]
    thresholds = thresholds_from_tags(
        peaks,
        class_mask([x.tags for x in samples], class_count),
        class_mask([x.unknown for x in samples], class_count),
        prepared.evidence.chances if prepared.evidence else None,
    )
    boxed = fixed_subset([x for x in samples if x.verified is not None], _MOST_BOXED_IMAGES)
    if boxed:
        given = [x.verified or NO_BOXES for x in boxed]
        thresholds = fit_to_boxes(thresholds, detect(boxed), given)
    if not (unseen := unseen_images(prepared)):
        return thresholds, Unseen()
    records = [samples[index] for index in unseen]
    thresholds, negative_scores = fit_to_unseen(thresholds, samples, unseen, detect(records))
    return thresholds, Unseen([x.name for x in records], negative_scores)


class ResultsHook(StageHook):
    """Writes results.json and each stage's boxes. docs/runs.md describes the files."""

    def after_stage(self, prepared: Prepared, stage: Stage, results: dict[str, Any]) -> None:
        on_main_rank(lambda: self._write_stage(prepared, stage, results))
        if stage.is_last:
            peaks = _peak_scores(prepared, stage)
            thresholds, unseen = _thresholds(prepared, peaks)
            if unseen.names:
                on_main_rank(lambda: write_unseen(ModelFolder(prepared.cfg.OUTPUT_DIR), unseen))
            on_main_rank(lambda: self._write_labels(prepared, stage, peaks, thresholds))

    def _write_stage(self, prepared: Prepared, stage: Stage, results: dict[str, Any]) -> None:
        run, images = ModelFolder(prepared.cfg.OUTPUT_DIR), prepared.data.train
        samples = [prepared.samples[index] for index in stage.trained_on]
        boxes = list(stage.trained_on.values())
        run.write_trained_on(stage.name, samples, boxes, images.classes)
        if stage.findings:
            top = (x.top_boxes for x in islice(stage.findings, len(images.records)))
            run.write_top_boxes(stage.name, images.records, top, images.classes)
        run.write_results(results)
        for key in (*_MEASURES, "selected_images"):
            if (value := stage.figures.get(key)) is not None:
                get_event_storage().put_scalar(f"stages/{key}", value, smoothing_hint=False)
        logger.info(f"{stage.name} is done:\n{stage_table([stage.figures])}")

    def _write_labels(
        self, prepared: Prepared, stage: Stage, peaks: np.ndarray, thresholds: list[float]
    ) -> None:
        """All that `label`, `report` and `predict` need, so that none needs the training set."""
        run, images = ModelFolder(prepared.cfg.OUTPUT_DIR), prepared.data.train
        records, classes = images.records, images.classes
        assert stage.findings is not None
        mined = stage.mined[: len(records)]
        labels = (
            x.boxes.plain("agreement", "masks") if record.verified is None else x.boxes
            for x, record in zip(mined, records, strict=True)
        )
        run.write_labels(records, labels, classes)
        if any(x.samples for x in mined):
            run.write_samples(records, (x.samples or NO_BOXES for x in mined), classes)

        run.write_classes(classes, thresholds)
        run.write_records(records, (_peaks(x.found) for x in islice(stage.findings, len(records))))
        if prepared.evidence:
            write_tag_audit(run, audit_tags(images, prepared.evidence, peaks))
        run.write_resolved_settings(prepared.model.resolved_settings())
