"""`spdl eval`."""

from pathlib import Path
from typing import Any

from ..errors import SpdlError
from ..evaluation.record import record_evaluation
from ..inference.false_alarms import asked_min_score
from ..inference.predictor import Predictor
from ..readers.folder import Place, Places
from ..readers.formats.options import TagOptions
from ..readers.ground_truth import read_boxed_folder
from ..runs.corrections import former_names
from ..runs.folder import ModelFolder
from ..runs.run import open_model
from ..structures.boxes import ScoredBoxes
from ..utils.files import value_digest
from ..utils.passes import map_network
from .answers import TaggedTest


def _against_boxes(
    folder: ModelFolder,
    predictor: Predictor,
    thresholds: list[float],
    images: Path,
    boxes: Path,
    is_kept: bool,
) -> dict[str, Any]:
    classes = predictor.classes
    boxed = read_boxed_folder(images, boxes, classes, former_names(folder))
    records = boxed.records

    found = map_network(predictor, [x.file_name for x in records], "Detecting", predictor.device)
    # One file for each pair of places, so that scoring the same set again replaces its result.
    places = value_digest([str(images.resolve()), str(boxes.resolve())])
    summary = record_evaluation(
        folder,
        f"eval-{places[:8]}" if is_kept else None,
        records,
        list(map(ScoredBoxes.from_instances, found)),
        boxed.ground_truth,
        classes,
        thresholds,
        title=f"{images.resolve().name} against {boxes.resolve().name}",
        unknown_classes=boxed.left_out,
    )
    return summary | {
        "unmentioned": boxed.unmentioned,
        "skipped": boxed.skipped,
        "notes": boxed.notes,
    }


def evaluate(
    run: Place,
    images: Place,
    boxes: Place | None = None,
    *,
    tags: Places = None,
    model: int | None = None,
    small: bool = False,
    min_score: float | None = None,
    max_false_alarms: float | None = None,
    **tag_options: Any,
) -> dict[str, Any]:
    """Score a run's detector against true boxes, or else its answers against the images' tags.

    Images that the run was trained on are left out, unless there are no others. The result is
    kept for the run's report, if it is of its own detector and thresholds.

    Args:
        run: the folder of a finished run.
        images: a folder of images.
        boxes: their true boxes, as a file or a folder.
        tags: without `boxes`, files or folders of tags; by default those that lie with the images.
        model: the number of one of its models. By default the current one.
        small: whether to use that model's small detector, which `export_onnx` trains.
        min_score: one threshold for all classes, in place of their own.
        max_false_alarms: in place of `min_score`, the share of negatives that may get a box.
        tag_options: how to read the tags, named like the flags of `spdl check`.

    Returns:
        What `spdl eval --json` prints. The keys are in docs/report.md, and for tags in
        docs/predict.md.
    """
    if min_score is not None and not 0 <= min_score <= 1:
        raise SpdlError(f"min_score is {min_score}; it must be between 0 and 1.")
    folder, options = open_model(run, model), TagOptions(**tag_options)
    if boxes and (tags or options != TagOptions()):
        raise SpdlError("--tags and the flags for reading tags are for scoring without --boxes.")
    min_score = asked_min_score(folder, small, min_score, max_false_alarms)
    predictor = Predictor(folder, small=small, min_score=0)
    own = predictor.thresholds
    thresholds = own if min_score is None else [min_score] * len(own)
    is_kept = min_score is None and not small
    if boxes:
        summary = _against_boxes(folder, predictor, thresholds, Path(images), Path(boxes), is_kept)
    else:
        test = TaggedTest.read(Path(images), tags, options, predictor.classes, former_names(folder))
        summary = test.score(folder, predictor, thresholds, is_kept)
    return summary | {"model": folder.number}
