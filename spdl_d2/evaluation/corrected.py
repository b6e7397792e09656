"""A model against a person's corrections, on the images whose boxes it was not given."""

from typing import Any

import numpy as np

from ..readers.ground_truth import GroundTruth
from ..runs.corrections import class_names, given_names, read_corrections
from ..runs.folder import ModelFolder
from ..runs.run import Run
from ..structures.boxes import ScoredBoxes
from .outcomes import confusion_matrix, counts, judge


def score_on_corrections(run: ModelFolder) -> list[dict[str, Any]]:
    """Each class's `counts`.

    The model's labels are scored, or where it has learnt from the correction, the detections of the
    trial model that did not, if there was one.
    """
    corrections, class_count = read_corrections(run), len(class_names(run))
    offered = {}
    if untaught := corrections.keys() and corrections.keys() - given_names(run):
        pairs = zip(run.records(), run.labels(), strict=True)
        offered = {record.name: found for record, found in pairs if record.name in untaught}
    trials = (Run(run.path).retraining_notes(run) or {}).get("unseen", {}) if run.number else {}
    outcomes = []
    for name, boxes in corrections.items():
        no = np.zeros(len(boxes), bool)
        truth = GroundTruth(boxes.boxes, boxes.classes, no, no)
        if name in offered:
            outcomes.append(judge(offered[name].sure(), truth, [0] * class_count))
        elif name in trials:
            outcomes.append(judge(ScoredBoxes(**trials[name]), truth, run.thresholds()))
    matrix = confusion_matrix(outcomes, class_count)
    return [counts(matrix, label) for label in range(len(run.classes()))]
