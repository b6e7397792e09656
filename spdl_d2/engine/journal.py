"""What a run writes down about its stages. This is where true boxes are met, to score only."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from detectron2.config import CfgNode
from detectron2.utils.events import get_event_storage
from tabulate import tabulate

from ..boxes import ScoredBoxes
from ..data.records import ImageRecord
from ..data.registered import load_ground_truth
from ..evaluation.metrics import corloc, precision, proposal_recall
from ..evaluation.thresholds import thresholds_from_tags
from .datasets import Images
from .run_folder import RunFolder

logger = logging.getLogger(__name__)


class Survey(NamedTuple):
    """What the mining pass keeps of one image."""

    top_boxes: ScoredBoxes  # The top box of each tag.
    peaks: np.ndarray  # The top score of each class.
    mined: ScoredBoxes


def stage_table(stages: Sequence[dict[str, Any]]) -> str:
    columns = ("name", "mAP", "CorLoc", "precision", "selected_images")
    rows = [
        [*(stage[key] for key in columns), len(stage["selected_classes"]), round(stage["seconds"])]
        for stage in stages
    ]
    headers = ("stage", "mAP", "CorLoc", "Precision", "images", "classes", "seconds")
    return tabulate(rows, headers, floatfmt=".1f", missingval="-")


class Journal:
    """For the main rank. `members` begin with the training set's images, in its order."""

    def __init__(self, cfg: CfgNode, images: Images, members: Sequence[ImageRecord]) -> None:
        self._run, self._images, self._members = RunFolder(cfg.OUTPUT_DIR), images, members
        self._records, self._classes = images.train.records, images.classes
        self._truths = load_ground_truth(cfg.DATASETS.TRAIN, self._records, self._classes)

    def _precision(self, selection: dict[int, ScoredBoxes]) -> float | None:
        found = [
            boxes.mirrored(self._members[member].width) if member >= len(self._records) else boxes
            for member, boxes in selection.items()
        ]
        truths = [self._truths[member % len(self._records)] for member in selection]
        return precision([boxes.sure() for boxes in found], truths)

    def describe_start(self, first_boxes: Sequence[ScoredBoxes]) -> dict[str, Any]:
        top = [
            x.without_candidates().sure().best_per_class()
            for x in first_boxes[: len(self._records)]
        ]
        proposals = (
            self._images.source.proposals(record) if len(truth.boxes) else np.zeros((0, 4))
            for record, truth in zip(self._records, self._truths, strict=True)
        )
        figures = {
            "proposal_recall": proposal_recall(proposals, self._truths),
            "first_boxes_CorLoc": corloc(top, self._truths),
        }
        for name, value in figures.items():
            if value is not None:
                logger.info(f"On the training set, {name.replace('_', ' ')} is {value:.1f}.")
        return figures

    def describe_stage(
        self, name: str, selection: dict[int, ScoredBoxes], surveys: Sequence[Survey]
    ) -> dict[str, Any]:
        """Store the set that trained stage `name`, and the top boxes that came of it."""
        top = [survey.top_boxes for survey in surveys[: len(self._records)]]
        records, found = [self._members[member] for member in selection], list(selection.values())
        self._run.write_boxes(f"pseudo_boxes/{name}.json", records, found, self._classes)
        self._run.write_boxes(f"top_boxes/{name}.json", self._records, top, self._classes)
        labels = np.unique(ScoredBoxes.join(found).sure().classes)
        return {
            "CorLoc": corloc(top, self._truths),
            "precision": self._precision(selection),
            "selected_images": sum(len(boxes) > 0 for boxes in found),
            "selected_classes": [self._classes[label] for label in labels],
        }

    def publish(self, results: dict[str, Any]) -> None:
        self._run.write("results.json", results, indent=1)
        stage = results["stages"][-1]
        for key in ("mAP", "CorLoc", "precision", "selected_images"):
            if stage[key] is not None:
                get_event_storage().put_scalar(f"stages/{key}", stage[key], smoothing_hint=False)
        logger.info(f"{stage['name']} is done:\n{stage_table([stage])}")

    def conclude(self, surveys: Sequence[Survey]) -> None:
        """Store all that `label`, `report` and `predict` need, so that none needs this set."""
        surveys = surveys[: len(self._records)]
        labels = [x.mined[~x.mined.candidate].plain("agreement") for x in surveys]
        samples = [x.mined[x.mined.candidate].plain("sample") for x in surveys]
        if any(samples):
            self._run.write_boxes("samples.json", self._records, samples, self._classes)
        self._run.write_boxes("labels.json", self._records, labels, self._classes)
        peaks = np.stack([survey.peaks for survey in surveys])
        thresholds = thresholds_from_tags(peaks, self._images.train.tags)
        self._run.write(
            "classes.json", {"names": self._classes, "thresholds": thresholds}, indent=1
        )
        images = [
            {
                key: getattr(record, key)
                for key in ("name", "file_name", "digest", "width", "height", "tags")
            }
            | {"scores": {int(x): round(float(row[x]), 3) for x in np.flatnonzero(row > 0.05)}}
            for record, row in zip(self._records, peaks, strict=True)
        ]
        self._run.write("pictures.json", {"pictures": images})
