"""`spdl eval`."""

import os
from pathlib import Path
from typing import Any

from ..errors import SpdlError
from ..evaluation.record import record_evaluation
from ..inference.predictor import Predictor
from ..readers.ground_truth import read_boxed_folder
from ..runs.corrections import former_names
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
    small: bool = False,
    min_score: float | None = None,
) -> dict[str, Any]:
    """Score a run's detector against true boxes, and keep the result for its report.

    Images that the run was trained on are left out, unless there are no others.

    Args:
        run: the folder of a finished run.
        images: a folder of images.
        boxes: their true boxes, as a file or a folder.
        model: the number of one of its models. By default the current one.
        small: whether to use that model's small detector, which `export_onnx` trains. Its result
            is not kept, since the report is of the model itself.
        min_score: one threshold for all classes, in place of their own. Such a result is not kept.

    Returns:
        What `spdl eval --json` prints; docs/report.md lists the keys.
    """
    if min_score is not None and not 0 <= min_score <= 1:
        raise SpdlError(f"min_score is {min_score}; it must be between 0 and 1.")
    folder, images, boxes = open_model(run, model), Path(images), Path(boxes)
    predictor = Predictor(folder, small=small, min_score=0)
    classes = predictor.classes
    thresholds = predictor.thresholds if min_score is None else [min_score] * len(classes)
    boxed = read_boxed_folder(images, boxes, classes, former_names(folder))
    records = boxed.records

    found = map_network(predictor, [x.file_name for x in records], "Detecting", predictor.device)
    # One file for each pair of places, so that scoring the same set again replaces its result.
    places = value_digest([str(images.resolve()), str(boxes.resolve())])
    summary = record_evaluation(
        folder,
        f"eval-{places[:8]}" if min_score is None and not small else None,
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
