"""A run: its numbered models, and the current one, which `RUN` means in every command."""

import os
import shutil
from contextlib import suppress
from typing import Any

from ..errors import SpdlError
from .folder import ModelFolder
from .folder.names import CURRENT, RETRAINED

_RETRAINING = "retraining.json"  # Written last, so it marks a retraining as finished.

Place = str | os.PathLike[str]


class Run:
    """Model 0 lies in the run's folder itself, and model N in `retrained/N`.

    Args:
        path: the run's folder, or that of any of its models.
    """

    def __init__(self, path: Place) -> None:
        self.first = ModelFolder(os.fspath(path)).first
        self.path = self.first.path

    def _retrained(self) -> list[ModelFolder]:
        folders = [x for x in (self.path / RETRAINED).glob("*") if x.name.isdecimal()]
        return [ModelFolder(x) for x in sorted(folders, key=lambda x: int(x.name)) if x.is_dir()]

    def models(self) -> list[ModelFolder]:
        """The finished ones, the oldest first."""
        self.first.require_finished()
        finished = [x for x in self._retrained() if x.has(_RETRAINING) and x.is_trained()]
        return [self.first, *finished]

    def model(self, number: int) -> ModelFolder:
        models = {model.number: model for model in self.models()}
        if number in models:
            return models[number]
        if any(folder.number == number for folder in self.unfinished()):
            raise SpdlError(
                f"Model {number} of {self.path} is not finished. `spdl retrain` continues it."
            )
        raise SpdlError(
            f"{self.path} has no model {number}. It has: {', '.join(map(str, models))}."
        )

    def current(self) -> ModelFolder:
        """The latest model, unless the user has chosen another since that one was trained."""
        models = self.models()
        if not self.first.has(CURRENT):
            return models[-1]
        try:
            with self.first.parsing(CURRENT):
                stored = self.first.read(CURRENT)
                chosen, latest_then = int(stored["model"]), int(stored["latest"])
        except SpdlError as error:
            raise SpdlError(
                f"{self.path / CURRENT} cannot be read, so the current model is not known. "
                f"Choose one with `spdl models {self.path} --use N`."
            ) from error
        if models[-1].number > latest_then:
            return models[-1]
        return next((model for model in models if model.number == chosen), models[-1])

    def make_current(self, number: int) -> ModelFolder:
        """The choice holds until the next retraining ends."""
        model = self.model(number)
        self.first.write(CURRENT, {"model": number, "latest": self.models()[-1].number})
        return model

    # Retraining: `folder_for_retraining`, train into it, then `finish_retraining`.

    def unfinished(self) -> list[ModelFolder]:
        """The retrainings that are running, or that were stopped or killed."""
        return [x for x in self._retrained() if not x.has(_RETRAINING)]

    def discard_unfinished(self, keep: dict[str, str] | None = None) -> ModelFolder | None:
        """Delete the stopped retrainings. One whose inputs are `keep` is returned instead."""
        latest = self.models()[-1].number
        for folder in self.unfinished():
            lock = folder.lock()  # Refuses one that is running.
            try:
                is_wanted = keep is not None and folder.is_begun() and folder.was_given(keep)
                if is_wanted and folder.number > latest:
                    return folder
                if folder.number > latest or not folder.is_trained():
                    shutil.rmtree(folder.path)
            finally:
                lock.release()
        return None

    def folder_for_retraining(self, inputs: dict[str, str]) -> ModelFolder:
        """The unfinished retraining that has these `inputs`, to continue it, or else a new folder.

        An unfinished one with other inputs is out of date, and is deleted.
        """
        if folder := self.discard_unfinished(keep=inputs):
            return folder
        numbers = [folder.number for folder in self._retrained()]
        if self.first.has(CURRENT):  # A deleted model's number must not bring an old choice back.
            with suppress(SpdlError), self.first.parsing(CURRENT):
                numbers.append(int(self.first.read(CURRENT)["latest"]))
        path = self.path / RETRAINED / str(max(numbers, default=0) + 1)
        try:
            path.mkdir(parents=True)  # Fails, rather than shares it, if another has just made it.
        except OSError as error:
            raise SpdlError(f"Cannot make the folder {path}: {error.strerror}.") from error
        return ModelFolder(path)

    def finish_retraining(self, model: ModelFolder, notes: dict[str, Any]) -> None:
        """Add a trained folder to the models, as the current one. Again, it replaces `notes`."""
        model.write(_RETRAINING, notes)

    def retraining_notes(self, model: ModelFolder) -> dict[str, Any] | None:
        """What `finish_retraining` was given; None for model 0."""
        return model.read(_RETRAINING) if model.number and model.has(_RETRAINING) else None


def open_model(run: Place | ModelFolder, model: int | None = None) -> ModelFolder:
    """The finished model that a user means.

    Args:
        run: `RUN` means its current model, and `RUN/retrained/N` model N. A `ModelFolder` means
            itself.
        model: a model's number, which counts for more than either.
    """
    folder = run if isinstance(run, ModelFolder) else ModelFolder(os.fspath(run))
    if model is not None:
        return Run(folder.path).model(model)
    if folder.number or isinstance(run, ModelFolder):
        folder.require_finished()
        return folder
    return Run(folder.path).current()
