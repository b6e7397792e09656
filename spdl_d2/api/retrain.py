"""`spdl retrain`."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..engine.retraining import NothingNew, train_next_model, usable_images
from ..runs.corrections import corrected_images
from ..runs.renaming import update_names
from ..runs.run import Run


@dataclass(frozen=True)
class RetrainResult:
    """
    Attributes:
        model: the number of the model that has learnt from every correction. It is now current.
        is_new: False if the run had that model already, so that nothing was trained.
        skipped: the `file` and `reason` of each image that was left out.
    """

    model: int
    is_new: bool
    skipped: list[dict[str, str]]


def retrain(
    run: str | os.PathLike[str], *, images: str | os.PathLike[str] | None = None
) -> RetrainResult:
    """Train a run's next model on its corrections. The same call again continues a stopped one.

    Args:
        run: the folder of a finished run.
        images: the folder that holds the training images now, if they have moved.
    """
    whole = Run(run)
    whole.first.require_finished()
    update_names(whole)
    known, left_out = usable_images(corrected_images(whole.first, Path(images) if images else None))
    skipped = [{"file": name, "reason": reason} for name, reason in left_out.items()]
    try:
        model = train_next_model(whole, known)
    except NothingNew as same:
        if whole.current().number != same.model.number:
            whole.make_current(same.model.number)
        return RetrainResult(same.model.number, False, skipped)
    return RetrainResult(model.number, True, skipped)
