"""Training a run's next model on what has been learnt about its images since the first."""

import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine.hooks import CallbackHook

from ..config_files import apply_settings, flatten
from ..errors import SpdlError
from ..methods.scorer import map_scorers
from ..modeling.meta_arch import SpdlDetector
from ..modeling.stock import detector_class
from ..readers.names import quoted
from ..runs.correction_file import load_corrections
from ..runs.folder import ModelFolder
from ..runs.images import HeldOut, changed_names, forgotten_classes, missing_names, with_digest
from ..runs.run import Run
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord, TaggedSet
from .continuing import asked_extents, continuing_config, contradicted_classes, usable_held_out
from .datasets import RunData, training_digests
from .prepare import open_sources
from .trainer import SelfPacedTrainer

# Is told what is going on, and the share of the work that is done. It may raise, to stop the work.
Progress = Callable[[str, float], None]

# A few corrections are learnt in a few steps, and at a full rate they would spoil the rest. So the
# two-stage detector's retraining grows with them, up to what `spdl train --from` does.
_LEAST_LENGTH, _LENGTH_PER_IMAGE = 0.2, 0.01  # As SPDL.CONTINUE.LENGTH.
_IMAGES_PER_ROUND = 12
_LEAST_RATE = 1 / 3  # Of SOLVER.BASE_LR. It is whole with so many images for each class:
_IMAGES_PER_CLASS = 5
_PARTLY_CORRECTED = 0.25  # What an image counts for if only a box or a tag of it was judged.
_EFFORT_KEYS = ("SPDL.CONTINUE.LENGTH", "SPDL.ITERATIONS", "SOLVER.BASE_LR")
_CHECKPOINT_PERIOD = 25  # Steps. People cancel a retraining, and should lose little by it.
_MINED_IMAGES_A_STEP = 4  # Mining so many takes about as long as a training step.


class NothingNew(SpdlError):
    """A retraining would change nothing, since `model` has learnt from the very same."""

    def __init__(self, message: str, model: ModelFolder) -> None:
        super().__init__(message)
        self.model = model


def usable_images(images: TaggedSet) -> tuple[TaggedSet, dict[str, str]]:
    """A run's images without those that are gone or have changed, and why each was left out."""
    left_out = dict.fromkeys(missing_names(images.records), "its file is gone")
    left_out |= dict.fromkeys(changed_names(images.records), "its file has changed")
    records = [with_digest(x) for x in images.records if x.name not in left_out]
    lost = [x for x in images.records if x.name in left_out]
    left = TaggedSet(images.classes, records)
    forgotten = forgotten_classes(lost, left)
    if forgotten or len(lost) > len(records):
        cost = f" Without them, the detector would forget {quoted(forgotten, 5)}." * bool(forgotten)
        raise SpdlError(
            f"{len(lost)} of the run's {len(images.records)} images are gone or have changed, such "
            f"as {lost[0].file_name}.{cost} If they have moved, give their folder with --images."
        )
    return left, left_out


def _extents(model: ModelFolder) -> dict[int, str]:
    """The extents that a model was asked for, by class."""
    said, asked = load_corrections(model), asked_extents(model.asked_config())
    labels = {said.label_of(name, model): level for name, level in asked.items()}
    return {label: level for label, level in labels.items() if label is not None}


def _wanted_extents(run: Run) -> dict[int, str]:
    return _extents(run.first) | load_corrections(run.first).extents


def follows_extents(run: Run, model: ModelFolder) -> bool:
    """Whether `model` was trained with the extents that are chosen now."""
    return _extents(model) == _wanted_extents(run)


def _effort(cfg: CfgNode, corrected: float) -> dict[str, float]:
    """The values of `_EFFORT_KEYS` for this many corrected images."""
    length = min(_LEAST_LENGTH + _LENGTH_PER_IMAGE * corrected, cfg.SPDL.CONTINUE.LENGTH)
    rounds = min(int(corrected // _IMAGES_PER_ROUND), cfg.SPDL.ITERATIONS)
    covered = min(corrected / (_IMAGES_PER_CLASS * cfg.MODEL.ROI_HEADS.NUM_CLASSES), 1)
    rate = cfg.SOLVER.BASE_LR * (_LEAST_RATE + (1 - _LEAST_RATE) * covered)
    return dict(zip(_EFFORT_KEYS, (round(length, 2), rounds, rate), strict=True))


def retraining_settings(run: Run, images: TaggedSet) -> dict[str, Any]:
    """Where the recipe of a retraining on `images` differs from that of model 0."""
    first, said = run.first, load_corrections(run.first)
    cfg, extents = first.asked_config(), _wanted_extents(run)
    caps = [(said.label_of(name, first), limit) for name, limit in cfg.SPDL.INIT.CLASS_CAPS]
    settings: dict[str, Any] = {
        "SOLVER.CHECKPOINT_PERIOD": min(cfg.SOLVER.CHECKPOINT_PERIOD, _CHECKPOINT_PERIOD),
        "SPDL.INIT.CLASS_CAPS": [[said.classes[x], y] for x, y in caps if x is not None],
    }
    if extents:
        settings["SPDL.OBJECTS.EXTENTS"] = [[said.classes[x], extents[x]] for x in sorted(extents)]
    is_new_class = extents != _extents(first) or len(images.classes) > len(first.classes())
    is_brief = detector_class(cfg).retrains_briefly and not cfg.SPDL.EXTRA_ITERATIONS
    if is_new_class or not is_brief or contradicted_classes(first, images):
        return settings
    judged = (said.verdicts.keys() | said.tags.keys()) - said.images.keys()
    return settings | _effort(cfg, len(said.images) + _PARTLY_CORRECTED * len(judged))


def _trainer(
    origin: ModelFolder,
    out: Path,
    images: TaggedSet,
    settings: Mapping[str, Any],
    progress: Progress | None,
    held_out: HeldOut | None = None,
) -> SelfPacedTrainer:
    cfg = continuing_config(origin)
    apply_settings(cfg, settings)
    cfg.OUTPUT_DIR = str(out)
    trainer = SelfPacedTrainer(cfg, RunData.of_own_images(cfg, images, held_out))
    if progress:
        hook, mining = trainer.hook, len(images.records) / _MINED_IMAGES_A_STEP

        def report(_: object) -> None:
            done = trainer.iter + 1 + mining * hook.iteration
            step = "Training" if hook.step < hook.steps else "Labelling the images"
            progress(step, done / (trainer.max_iter + mining * len(hook.phases)))

        trainer.register_hooks([CallbackHook(after_step=report)])
        progress("Preparing", 0.0)
    return trainer


def _require_something_new(run: Run, images: TaggedSet) -> None:
    inputs, by_name = training_digests(images), {x.name: x for x in images.records}
    first = run.first
    # Model 0 was given its boxes before they were rounded for storing, so its digests differ.
    stored = [
        replace(x, digest=by_name[x.name].digest) for x in first.records() if x.name in by_name
    ]
    if training_digests(TaggedSet(first.classes(), stored)) == inputs and follows_extents(
        run, first
    ):
        raise NothingNew(
            f"Retraining would change nothing: {first.title} has learnt from all that is known of "
            "its images. Correct some in `spdl review` first.",
            first,
        )
    for model in reversed(run.models()[1:]):
        if model.was_given(inputs) and follows_extents(run, model):
            raise NothingNew(
                f"Retraining would change nothing: {model.title} has learnt from the very same "
                "tags and corrections.",
                model,
            )


def train_next_model(run: Run, images: TaggedSet, progress: Progress | None = None) -> ModelFolder:
    """Train the run's next model, or continue it, and make it the current one.

    It starts from model 0, so that a correction that was withdrawn leaves no trace.

    Raises:
        NothingNew: if one of the run's models has learnt from the same.
    """
    try:
        _require_something_new(run, images)
    except NothingNew:
        run.discard_unfinished()  # What it was learning has been withdrawn.
        raise
    folder = run.folder_for_retraining(training_digests(images))
    if folder.is_begun() and not follows_extents(run, folder):
        shutil.rmtree(folder.path)
    settings, held_out = retraining_settings(run, images), usable_held_out(run.first)
    if folder.is_begun():  # It goes on as it began, whichever release began it.
        begun = dict(flatten(folder.asked_config()))
        settings = {key: begun[key] for key in (*settings, *_EFFORT_KEYS)}
    _trainer(run.first, folder.path, images, settings, progress, held_out).train()
    run.finish_retraining(folder, {})
    return folder


def detect_cached(cfg: CfgNode, model: SpdlDetector, images: TaggedSet) -> Sequence[ScoredBoxes]:
    """A model's detections in some of a run's training images, from their cached features."""
    cfg = cfg.clone()
    cfg.defrost()
    cfg.DATASETS.TEST = cfg.DATASETS.PROPOSAL_FILES_TRAIN = cfg.DATASETS.PROPOSAL_FILES_TEST = ()
    data = RunData.of_own_images(cfg, images, None)
    source, _ = open_sources(cfg, model, data, with_tests=False)
    return map_scorers(model, source, data.train.records, lambda _, x: x.detect(), "Detecting")


class _Trained(Exception):
    """Ends a training after its last step, before it labels every image."""


def trial_detections(
    run: Run,
    images: TaggedSet,
    settings: Mapping[str, Any],
    wanted: Sequence[ImageRecord],
    progress: Progress | None = None,
) -> Sequence[ScoredBoxes]:
    """What a model that is retrained on `images` detects in `wanted`. The model is not kept."""

    def stop_when_trained(_: object) -> None:
        hook = trainer.hook
        if hook.iteration == len(hook.phases) - 1 and hook.step == hook.steps:
            raise _Trained

    with tempfile.TemporaryDirectory(prefix="spdl-") as folder, suppress(_Trained):
        trainer = _trainer(run.first, Path(folder), images, settings, progress)
        trainer.register_hooks([CallbackHook(after_step=stop_when_trained)])
        trainer.train()
    return detect_cached(trainer.cfg, trainer.model, TaggedSet(images.classes, list(wanted)))
