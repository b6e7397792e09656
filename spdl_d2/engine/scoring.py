"""Scoring a run's stages. This is where it meets true boxes, and nothing flows back to training."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from ..data.source import ImageSource
from ..evaluation.datasets import score_boxes, score_dataset
from ..evaluation.metrics import corloc, precision, proposal_recall
from ..evaluation.record import record_evaluation
from ..evaluation.trained_on import images_to_score
from ..methods.scorer import map_scorers
from ..modeling.meta_arch import SpdlDetector
from ..readers.ground_truth import GroundTruth
from ..runs.folder import ModelFolder
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord
from ..utils.passes import my_shard, on_main_rank
from ..utils.spool import Spool
from .datasets import OWN_VALIDATION, RunData
from .prepare import Prepared
from .stages import Stage, StageHook

logger = logging.getLogger(__name__)
_UNSCORED: dict[str, Any] = {"mAP": None, "AP75": None, "AP": {}}


def detect_test_sets(
    model: SpdlDetector, data: RunData, sources: dict[str, ImageSource]
) -> dict[str, Sequence[ScoredBoxes]]:
    return {
        name: map_scorers(
            model, sources[name], x.records, lambda _, scorer: scorer.detect(), "Testing"
        )
        for name, x in data.tests.items()
    }


def run_evaluator(
    evaluator: DatasetEvaluator, records: Sequence[ImageRecord], found: Sequence[ScoredBoxes]
) -> dict[str, Any]:
    """Its results for these detections. Each rank shows it a part, since it gathers them itself."""
    evaluator.reset()
    for index in my_shard(range(len(records))):
        record = records[index]
        image = {key: getattr(record, key) for key in ("file_name", "image_id", "height", "width")}
        instances = found[index].to_instances(record.height, record.width)
        evaluator.process([image], [{"instances": instances}])
    return evaluator.evaluate() or {}


def score_test_sets(
    data: RunData, detections: dict[str, Sequence[ScoredBoxes]], out: Path
) -> dict[str, Any]:
    """The first test set's figures; with several sets, all of them under "test_sets" too."""

    def score(name: str) -> dict[str, Any]:
        if name == OWN_VALIDATION:
            truths = data.held_out_truth()
            kept = images_to_score(data.tests[name].records, truths, data.train.records)
            found = [detections[name][index] for index in kept]
            return score_boxes(found, [truths[index] for index in kept], data.classes)
        return score_dataset(name, data.tests[name], detections[name], out)

    results = {name: on_main_rank(partial(score, name)) for name in detections}
    first = next(iter(results.values()), _UNSCORED)
    return first | ({"test_sets": results} if len(results) > 1 else {})


class ScoringHook(StageHook):
    """Adds mAP on the test sets, and CorLoc and Precision on the training set, to each stage."""

    def __init__(self) -> None:
        self._ground_truth: list[GroundTruth] = []

    def _training_truth(self, prepared: Prepared) -> list[GroundTruth]:
        if not self._ground_truth:
            self._ground_truth = prepared.data.training_truth()
        return self._ground_truth

    def after_seeding(self, prepared: Prepared, results: dict[str, Any]) -> None:
        results |= on_main_rank(lambda: self._score_seeds(prepared))

    def _score_seeds(self, prepared: Prepared) -> dict[str, float | None]:
        truths, records = self._training_truth(prepared), prepared.data.train.records
        seeds = islice(prepared.seeds, len(records))
        top = Spool(found.without_candidates().sure().best_per_class() for found in seeds)
        figures = {"proposal_recall": None, "first_boxes_CorLoc": corloc(top, truths)}
        if find := prepared.source.find_proposals:
            proposals = (
                find(record)[: prepared.source.top_k] if len(truth.boxes) else np.zeros((0, 4))
                for record, truth in zip(records, truths, strict=True)
            )
            figures["proposal_recall"] = proposal_recall(proposals, truths)
        for value, name in zip(figures.values(), ("proposal recall", "seed CorLoc"), strict=True):
            if value is not None:
                logger.info(f"On the training set, {name} is {value:.1f}.")
        return figures

    def after_stage(self, prepared: Prepared, stage: Stage, results: dict[str, Any]) -> None:
        data = prepared.data
        if stage.findings is not None:
            stage.detections = detect_test_sets(prepared.model, data, prepared.test_sources)
        stage.figures |= score_test_sets(data, stage.detections, Path(prepared.cfg.OUTPUT_DIR))
        stage.figures |= on_main_rank(lambda: self._score_training_set(prepared, stage))

    def _score_training_set(self, prepared: Prepared, stage: Stage) -> dict[str, float | None]:
        truths = self._training_truth(prepared)
        selected, selected_truths = [], []
        for index, boxes in stage.trained_on.items():
            sample = prepared.samples[index]
            selected.append((boxes.flipped(sample.width) if sample.flipped else boxes).sure())
            selected_truths.append(truths[index % len(truths)])
        top = Spool(x.top_boxes for x in islice(stage.findings or (), len(truths)))
        return {
            "CorLoc": corloc(top, truths) if top else None,
            "precision": precision(selected, selected_truths),
        }


class HeldOutHook(StageHook):
    """Keeps the final misses and false alarms on `--val`'s images, for the report.

    It needs the thresholds that `ResultsHook` stores, and so comes after that.
    """

    def after_stage(self, prepared: Prepared, stage: Stage, results: dict[str, Any]) -> None:
        data = prepared.data
        if stage.is_last and data.held_out and comm.is_main_process():
            run, records = ModelFolder(prepared.cfg.OUTPUT_DIR), data.tests[OWN_VALIDATION].records
            found, truths = stage.detections[OWN_VALIDATION], data.held_out_truth()
            record_evaluation(run, "val", records, found, truths, data.classes, run.thresholds())
            run.write_held_out(data.held_out)
