"""Training a run's next model on what has been learnt about its images since the first."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectron2.engine.hooks import CallbackHook

from ..config_files import apply_settings
from ..errors import SpdlError
from ..runs.folder import ModelFolder
from ..runs.images import changed_names, missing_names
from ..runs.run import Run
from ..structures.records import TaggedSet
from ..utils.files import file_digest
from .continuing import continuing_config, usable_held_out
from .datasets import RunData, training_digests
from .trainer import SelfPacedTrainer

# Is told what is going on, and the share of the work that is done. It may raise, to stop the work.
Progress = Callable[[str, float], None]


class NothingNew(SpdlError):
    """A retraining would change nothing, since `model` has learnt from the very same."""

    def __init__(self, message: str, model: ModelFolder) -> None:
        super().__init__(message)
        self.model = model


def usable_images(images: TaggedSet) -> tuple[TaggedSet, dict[str, str]]:
    """A run's images without those that are gone or have changed, and why each was left out."""
    left_out = dict.fromkeys(missing_names(images.records), "its file is gone")
    left_out |= dict.fromkeys(changed_names(images.records), "its file has changed")
    records = [
        replace(record, digest=record.digest or file_digest(record.file_name))
        for record in images.records
        if record.name not in left_out
    ]
    if 2 * len(records) < len(images.records):
        example = next(x for x in images.records if x.name in left_out)
        raise SpdlError(
            f"{len(left_out)} of the run's {len(images.records)} images are gone or have changed, "
            f"such as {example.file_name}. If they have moved, give their folder with --images."
        )
    return TaggedSet(images.classes, records), left_out


def continue_into(
    origin: ModelFolder,
    out: Path,
    images: TaggedSet,
    settings: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    *,
    validate: bool = True,
) -> ModelFolder:
    """Train on `images` in the folder `out`, from `origin` and with its recipe. It resumes.

    Args:
        validate: whether to score the result on `origin`'s `--val` images, if it has any.
    """
    cfg = continuing_config(origin)
    apply_settings(cfg, settings or {})
    cfg.OUTPUT_DIR = str(out)
    held_out = usable_held_out(origin) if validate else None
    trainer = SelfPacedTrainer(cfg, RunData.of_own_images(cfg, images, held_out))
    if progress:
        hook = trainer.hook

        def report(_: object) -> None:
            title = hook.phases[hook.iteration].title
            progress(f"Training {title}", trainer.iter / trainer.max_iter)

        trainer.register_hooks([CallbackHook(after_step=report)])
        progress("Preparing", 0.0)
    trainer.train()
    return ModelFolder(out)


def _require_something_new(run: Run, images: TaggedSet) -> None:
    inputs, by_name = training_digests(images), {x.name: x for x in images.records}
    first, *retrained = run.models()
    # Model 0 was given its boxes before they were rounded for storing, so its digests differ.
    stored = [
        replace(x, digest=by_name[x.name].digest) for x in first.records() if x.name in by_name
    ]
    if training_digests(TaggedSet(first.classes(), stored)) == inputs:
        raise NothingNew(
            f"Retraining would change nothing: {first.title} has learnt from all that is known of "
            "its images. Correct some in `spdl review` first.",
            first,
        )
    for model in reversed(retrained):
        if model.was_given(inputs):
            raise NothingNew(
                f"Retraining would change nothing: {model.title} has learnt from the very same "
                "tags and corrections.",
                model,
            )


def train_next_model(
    run: Run,
    images: TaggedSet,
    settings: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> ModelFolder:
    """Train the run's next model, or continue it. `Run.finish_retraining` then makes it count.

    It starts from model 0, so that a correction that was withdrawn leaves no trace.

    Raises:
        NothingNew: if one of the run's models has learnt from the same.
    """
    _require_something_new(run, images)
    folder = run.folder_for_retraining(training_digests(images))
    return continue_into(run.first, folder.path, images, settings, progress)
