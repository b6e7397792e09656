"""A model's place in its run, and how far its training is."""

from collections.abc import Mapping
from typing import Self

from filelock import FileLock, Timeout

from ...errors import SpdlError
from ..migrations import FORMAT
from .files import StoredFiles
from .names import (
    CHECKPOINT,
    CLASSES,
    FINAL_MODEL,
    RETRAINED,
    RUN,
    TOP_BOXES,
    TRAINED_ON,
)

_LOCK = ".lock"
_LOCK_SECONDS = 0.2  # `is_training` holds it for a moment.


class FolderState(StoredFiles):
    # Its place in the run.

    @property
    def number(self) -> int:
        """0 for a run's first model, and N for `RUN/retrained/N`."""
        place = self.path.resolve()
        is_numbered = place.parent.name == RETRAINED and place.name.isdecimal()
        return int(place.name) if is_numbered and (place.parents[1] / RUN).is_file() else 0

    @property
    def first(self) -> Self:
        """Model 0 of the same run, whose folder is the run's."""
        if not self.number:
            return self
        as_given = self.path.parent.name == RETRAINED and not self.path.is_symlink()
        return type(self)((self.path if as_given else self.path.resolve()).parents[1])

    @property
    def title(self) -> str:
        return f"model {self.number} of {self.first.path}"

    # How far it is.

    def is_begun(self) -> bool:
        return self.has(RUN)

    def has_progress(self) -> bool:
        """Whether it holds a finished model, or a training that can be resumed."""
        return self.has(CHECKPOINT) or self.has(FINAL_MODEL)

    def is_trained(self) -> bool:
        return self.has(FINAL_MODEL)

    def require_finished(self) -> None:
        if self.is_trained() and self.has(CLASSES):
            return
        if not self.is_begun():
            raise SpdlError(f"{self.path} is not a run folder. Give the --out of `spdl train`.")
        if not self.is_trained():
            remedy = "`spdl retrain` continues it" if self.number else "Run its command again"
            raise SpdlError(
                f"The run in {self.path} is not finished: it has no {FINAL_MODEL}. {remedy}."
            )

    def lock(self) -> FileLock:
        """The system drops the lock when the process ends, however it ends."""
        if self.path.is_file():
            raise SpdlError(f"{self.path} is a file. A run needs a folder; choose another --out.")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / _LOCK, timeout=_LOCK_SECONDS)
        try:
            lock.acquire()
        except Timeout as error:
            raise SpdlError(
                f"Another process is already training in {self.path}. Wait for it, or choose "
                "another folder."
            ) from error
        return lock

    def is_training(self) -> bool:
        """Whether a process holds its `lock` now."""
        if not self.is_begun():
            return False
        try:
            with FileLock(self.path / _LOCK, timeout=0):
                return False
        except OSError as error:  # In a folder that cannot be written, nothing trains.
            return isinstance(error, Timeout)

    def remove_partial_files(self) -> None:
        """Those that a killed process was writing."""
        for place in (".", TRAINED_ON, TOP_BOXES):
            for partial in (self.path / place).glob(".*.partial"):
                partial.unlink()

    def release(self) -> str:
        """The version of spdl_d2 that began it."""
        with self.parsing(RUN):
            return str(self.read(RUN)["release"])

    def stored_format(self) -> int:
        """The format that it was begun in, which is that of its config."""
        # A user's own trainer leaves no run.json, and a stripped folder has none.
        return next(
            (self.read(name)["format"] for name in (RUN, CLASSES) if self.has(name)), FORMAT
        )

    def inputs(self) -> dict[str, str]:
        """Digests of what the model depends on beside its settings, by what each stands for."""
        with self.parsing(RUN):
            return dict(self.read(RUN)["inputs"])

    def was_given(self, inputs: Mapping[str, str]) -> bool:
        """Whether these are among its `inputs()`. "" stands for an input that is not there."""
        stored = self.inputs()
        return all(stored.get(what, "") == digest for what, digest in inputs.items())
