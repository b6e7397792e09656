"""The page's "Retrain": a new model in `RUN/retrained/N`, and how it compares with the last."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SpdlError
from ..inference.predictor import Predictor
from ..runs.corrections import (
    CORRECTIONS,
    given_names,
    read_corrections,
    to_box_list,
)
from ..runs.folder import RETRAINED, ModelFolder
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord
from .comparison import as_ground_truth, choose_held_out, score, verdict
from .hardest import hardest_images

RESULT = "retraining.json"  # Written last, so it marks the folder as complete.
_EXAMPLES = 6
_TRAINING_SHARE = 0.9  # Of the progress bar. The rest is for the comparison.

Progress = Callable[[str, float], None]
# Takes the run to continue, the new folder, the verified boxes by name, and a `Progress`.
Retrain = Callable[[Path, Path, Mapping[str, ScoredBoxes], Progress], object]


def latest_run(run: ModelFolder) -> ModelFolder:
    """The last complete model that was retrained from `run`, or `run` itself."""
    folders = [path.parent for path in (run.path / RETRAINED).glob(f"*/{RESULT}")]
    numbered = {int(folder.name): folder for folder in folders if folder.name.isdecimal()}
    return ModelFolder(numbered[max(numbered)]) if numbered else run


def _new_folder(run: ModelFolder) -> ModelFolder:
    parent = run.path / RETRAINED
    try:
        parent.mkdir(exist_ok=True)
        used = [int(path.name) for path in parent.iterdir() if path.name.isdecimal()]
        folder = parent / str(max(used, default=0) + 1)
        folder.mkdir()  # Fails, rather than shares it, if another process has just made it.
    except OSError as error:
        raise SpdlError(f"Cannot make a folder in {parent}: {error.strerror}.") from error
    return ModelFolder(folder)


def _detect(run: ModelFolder, records: Sequence[ImageRecord]) -> list[ScoredBoxes]:
    predictor = Predictor(run, min_score=0)
    return [ScoredBoxes.from_instances(predictor(record.file_name)) for record in records]


def _measure(
    models: Mapping[str, ModelFolder], records: Sequence[ImageRecord], boxes: Sequence[ScoredBoxes]
) -> dict[str, Any]:
    """Score the "earlier" and the "new" of `models` on images with these corrected `boxes`."""
    truths = [as_ground_truth(found) for found in boxes]
    examples: list[dict[str, Any]] = [
        {"name": record.name, "correction": to_box_list(found)}
        for record, found in zip(records[:_EXAMPLES], boxes, strict=False)
    ]
    detections, scores = {}, {}
    for which, model in models.items():
        stored = model.read("classes.json")
        thresholds = np.array(stored["thresholds"])
        detections[which] = _detect(model, records)
        scores[which] = score(detections[which], truths, stored["names"], stored["thresholds"])
        for example, found in zip(examples, detections[which], strict=False):
            example[which] = to_box_list(found[found.scores >= thresholds[found.classes]])
    return {
        "verdict": verdict(detections["earlier"], detections["new"], truths),
        "scores": scores,
        "examples": examples,
    }


def _unmeasured(models: Mapping[str, ModelFolder]) -> dict[str, Any]:
    """With nothing held out, show how the labels of some uncorrected images changed."""
    records = models["new"].records()
    labels = {which: model.read_boxes("labels.json") for which, model in models.items()}
    examples = [
        {"name": records[index].name, "correction": None}
        | {which: to_box_list(found[index]) for which, found in labels.items()}
        for index in hardest_images(models["earlier"], _EXAMPLES)
    ]
    return {"verdict": "unmeasured", "scores": None, "examples": examples}


def retrain_and_compare(
    run: ModelFolder,
    records: Sequence[ImageRecord],
    retrain: Retrain,
    progress: Progress,
    *,
    hold_out: bool = True,
) -> ModelFolder:
    """Train a new model from `run` and its corrections, and store the comparison beside it.

    Every retraining starts from `run` itself, so a correction that was withdrawn leaves no trace.

    Args:
        run: the original run.
        records: its training images, where they are now.
        retrain: what does the training.
        progress: is told each step's name, and the share of the work that is done.
        hold_out: whether to keep some corrections out of training, to measure on.
    """
    by_name = {record.name: record for record in records}
    corrections = {name: x for name, x in read_corrections(run).items() if name in by_name}
    if not corrections:
        raise SpdlError("Correct or accept at least one image first.")
    snapshot = run.read(CORRECTIONS)
    earlier = latest_run(run)
    last = earlier.read(RESULT) if earlier is not run else {"trained_on": [], "held_out": []}
    seen = given_names(run) | set(last["trained_on"])
    held_out = choose_held_out(corrections, seen, last["held_out"]) if hold_out else []
    taught = {name: found for name, found in corrections.items() if name not in held_out}

    new = _new_folder(run)
    try:
        retrain(run.path, new.path, taught, lambda step, x: progress(step, _TRAINING_SHARE * x))
        progress("Comparing the models", _TRAINING_SHARE)
        models = {"earlier": earlier, "new": new}
        if held_out:
            held = [by_name[name] for name in held_out]
            comparison = _measure(models, held, [corrections[name] for name in held_out])
        else:
            comparison = _unmeasured(models)
        new.write(CORRECTIONS, snapshot)  # Read only once the folder is moved out of the run.
        result = {
            "earlier": earlier.path.relative_to(run.path).as_posix(),
            "trained_on": list(taught),
            "held_out": held_out,
        }
        new.write(RESULT, result | comparison)
    except Exception:
        shutil.rmtree(new.path, ignore_errors=True)
        raise
    return new


def describe_result(result: Mapping[str, Any]) -> tuple[str, str]:
    """A title and a few sentences for the content of `retraining.json`."""
    trained, held = len(result["trained_on"]), len(result["held_out"])
    if not held:
        return "Retrained, but not measured", (
            f"The new model learnt from all {trained} corrected images, so none is left to measure "
            "it on. To get a score, correct four or more further images, with some of each class, "
            "and retrain with some held out. Below are its labels for some uncorrected images."
        )
    before, after = (result["scores"][which]["mAP"] for which in ("earlier", "new"))
    title = {"better": "Better", "worse": "Worse", "unclear": "Too close to tell"}
    advice = {
        "better": "Before you use it, untick “Hold some out” and retrain, to learn from them all.",
        "worse": "Keep to the earlier model for now. Check that every object in the corrected "
        "images has a box, and correct some more.",
        "unclear": "On so few images, a change of this size can be chance. Correct some more.",
    }
    return f"{title[result['verdict']]}: mAP {before:.1f} → {after:.1f}", (
        f"The new model learnt from {trained} corrected images. Both models were scored on "
        f"{held} more, whose boxes neither was given. {advice[result['verdict']]}"
    )
