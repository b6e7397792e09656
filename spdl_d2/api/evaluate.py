"""`spdl eval`."""

import os
from pathlib import Path
from typing import Any

from ..evaluation.record import record_evaluation
from ..inference.predictor import Predictor
from ..readers.ground_truth import read_boxed_folder
from ..runs.run import open_model
from ..structures.boxes import ScoredBoxes
from ..utils.files import value_digest
from ..utils.passes import map_network


def evaluate(
    run: str | os.PathLike[str],
    images: str | os.PathLike[str],
    boxes: str | os.PathLike[str],
    *,
    model: int | None = None,
) -> dict[str, Any]:
    """Score a run's detector against true boxes, and keep the result for its report.

    Args:
        run: the folder of a finished run.
        images: a folder of images.
        boxes: their true boxes, as a file or a folder.
        model: the number of one of its models. By default the current one.

    Returns:
        What `spdl eval --json` prints; docs/report.md lists the keys.
    """
    folder, images, boxes = open_model(run, model), Path(images), Path(boxes)
    predictor = Predictor(folder, min_score=0)
    classes, thresholds = predictor.classes, folder.thresholds()
    boxed = read_boxed_folder(images, boxes, classes)
    records = boxed.records

    found = map_network(predictor, [x.file_name for x in records], "Detecting", predictor.device)
    # One file for each pair of places, so that scoring the same set again replaces its result.
    places = value_digest([str(images.resolve()), str(boxes.resolve())])
    summary = record_evaluation(
        folder,
        f"eval-{places[:8]}",
        records,
        list(map(ScoredBoxes.from_instances, found)),
        boxed.ground_truth,
        classes,
        thresholds,
        title=f"{images.resolve().name} against {boxes.resolve().name}",
        unknown_classes=boxed.left_out,
    )
    return summary | {
        "model": folder.number,
        "unmentioned": boxed.unmentioned,
        "skipped": boxed.skipped,
        "notes": boxed.notes,
    }
