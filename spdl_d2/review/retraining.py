"""The page's training in the background: the next model and its judging, or a small detector."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..engine.retraining import NothingNew, train_next_model, usable_images
from ..errors import SpdlError
from ..readers.names import quoted
from ..runs.correction_file import load_corrections
from ..runs.corrections import corrected_images
from ..runs.folder import ModelFolder
from ..runs.renaming import update_names
from ..runs.review_notes import read_review_notes, update_review_notes
from ..small.training import ensure_small
from .cross_validation import FOLDS, CrossValidation
from .models import headline
from .scores import find_evaluation
from .time_left import TimeLeft
from .workspace import Workspace

logger = logging.getLogger(__name__)
_TRIAL_COST = 0.5  # Against the retraining itself, which also labels every image.
_HANDOVER_SECONDS = 5  # From the end of a training until its model is among the run's.
_UNFINISHED = (
    "The last retraining was stopped before its end. “Continue retraining” goes on with it."
)


class _Cancelled(Exception):
    pass


@dataclass(frozen=True)
class Status:
    """
    Attributes:
        state: "idle", "running", "elsewhere" (in another process), "unfinished" or "failed".
        judging: the number of the model that is being judged.
        message: why it is unfinished or failed.
        news: how the last retraining went, if it ended well; or how a small detector's went.
        small: whether what runs, or ran last, is the training of a small detector.
    """

    state: str = "idle"
    step: str = ""
    fraction: float = 0.0
    seconds_left: float | None = None
    judging: int | None = None
    message: str = ""
    news: str = ""
    small: bool = False


def _in_plain_words(error: Exception) -> str:
    if isinstance(error, SpdlError):
        return str(error)
    if isinstance(error, MemoryError) or "memory" in str(error).lower():
        return "The machine ran out of memory. Close other programs, and try again."
    if isinstance(error, OSError):
        return f"{error.filename or 'A file'}: {error.strerror or error}."
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return f"Something went wrong in spdl_d2 itself ({cause}). The terminal has the details."


class Retraining:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._run = workspace, workspace.run
        self._status, self._time_left = Status(), TimeLeft()
        self._cancelled = threading.Event()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._working = threading.Lock()  # Held from one step's end to the next one's.
        self._next_turn = threading.Lock()  # Held by whoever waits for that.
        self._unsaved_note: dict[str, Any] | None = None
        self._seen_elsewhere = -math.inf

    @property
    def is_running(self) -> bool:
        return self._status.state == "running"

    def _runs_elsewhere(self) -> bool:
        unfinished, now = self._run.unfinished(), time.monotonic()
        if any(folder.is_training() for folder in unfinished):
            self._seen_elsewhere = now
            return True
        is_recent = now - self._seen_elsewhere < _HANDOVER_SECONDS
        return is_recent and any(folder.is_trained() for folder in unfinished)

    def status(self) -> Status:
        """Unless it runs here, this comes from the run folder, so it outlives the server."""
        with self._starting:
            if (status := self._status).state == "running":
                if self._cancelled.is_set():
                    return replace(status, step="Stopping")
                return replace(status, seconds_left=self._time_left.seconds())
            if self._runs_elsewhere():
                return Status("elsewhere", "Retraining in another program")
            unfinished, latest = self._run.unfinished(), self._run.models()[-1].number
            noted = self._unsaved_note or read_review_notes(self._run).get("retraining")
        # A model that `spdl retrain` has finished since makes the note out of date.
        if isinstance(noted, dict) and noted.get("latest") == latest:
            failure = noted.get("failure")
            state = "failed" if failure else "unfinished"
            return replace(status, state=state, message=failure or _UNFINISHED)
        if any(folder.number > latest for folder in unfinished):
            return replace(status, state="unfinished", message=_UNFINISHED)
        return status

    def start(self, small: bool = False) -> None:
        """Begin or continue the next model, or the current one's `small` detector.

        Nothing happens if it is running already, here or elsewhere.
        """
        with self._starting:
            if self.is_running or self._runs_elsewhere():
                if small != (self.is_running and self._status.small):
                    raise ValueError("another training has to end first")
                return
            if not small:
                self._note()
            self._cancelled.clear()
            self._status, self._time_left = Status("running", "Starting", small=small), TimeLeft()
            # A daemon, so that Ctrl-C ends it. It continues from its last checkpoint.
            work = self._work_on_small if small else self._work
            self._thread = threading.Thread(target=work, daemon=True)
            self._thread.start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No training step runs within this block. It begins once the present one has ended."""
        with self._next_turn, self._working:
            yield

    def cancel(self) -> None:
        """It stops after the present step."""
        self._cancelled.set()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _note(self, failure: str = "") -> None:
        """Store that a retraining has not ended well, which is true until it does."""
        self._unsaved_note = {"latest": self._run.models()[-1].number, "failure": failure}
        update_review_notes(self._run, retraining=self._unsaved_note)
        self._unsaved_note = None

    def _report(self, step: str, fraction: float) -> None:
        self._working.release()
        with self._next_turn:
            self._working.acquire()
        if self._cancelled.is_set():
            raise _Cancelled
        self._time_left.report(fraction)
        self._status = replace(self._status, step=step, fraction=fraction)

    def _work(self) -> None:
        news = ""
        try:
            with self._working:
                news = self._retrain_and_judge()
            update_review_notes(self._run, retraining=None)
        except _Cancelled:
            pass
        except Exception as error:  # The page must hear of it, or it would wait for ever.
            logger.error(f"Retraining failed: {error}", exc_info=not isinstance(error, SpdlError))
            message = f"Retraining failed. {_in_plain_words(error)} Your corrections are safe."
            with suppress(SpdlError):  # The disk may be full.
                self._note(message)
        finally:
            self._status = Status(news=news)

    def _work_on_small(self) -> None:
        """It leaves no note, since the same button begins it and continues it."""
        news = "The small detector's training was stopped. Its button in Models goes on with it."
        try:
            model, report = self._run.current(), partial(self._report, "Small detector")
            with self._working:
                ensure_small(model, images=self._workspace.moved_to, on_step=report)
            news = f"The small detector of model {model.number} is ready to download."
        except _Cancelled:
            pass
        except Exception as error:
            logger.error(f"Training failed: {error}", exc_info=not isinstance(error, SpdlError))
            news = f"The small detector's training failed. {_in_plain_words(error)}"
        finally:
            self._status = Status(news=news, small=True)

    def _nothing_new(self, model: ModelFolder) -> str:
        reason = f"model {model.number} has learnt from all that you have said"
        if (current := self._run.current().number) != model.number:
            reason += f". Model {current} is still the current one"
        return f"There is nothing new to learn: {reason}."

    def _retrain_and_judge(self) -> str:
        run = self._run
        update_names(run)
        said = load_corrections(run.first)
        images, left_out = usable_images(
            corrected_images(run.first, self._workspace.moved_to, said)
        )
        skipped = f" Left out, as gone or changed: {quoted(left_out, 3)}." if left_out else ""
        validation = CrossValidation(run, images, said)
        share = 1 / (1 + FOLDS * _TRIAL_COST * validation.is_possible)
        try:
            model = train_next_model(run, images, lambda step, x: self._report(step, share * x))
        except NothingNew as same:
            model, share = same.model, 0
            if not model.number or "comparison" in (run.retraining_notes(model) or {}):
                return self._nothing_new(model)
        self._note()
        self._status = replace(self._status, judging=model.number)
        judged = validation.judge(
            model, lambda step, x: self._report(step, share + (1 - share) * x)
        )
        corrected = sum(record.name in said.images for record in images.records)
        notes = {"comparison": judged, "corrected": corrected}
        run.finish_retraining(model, (run.retraining_notes(model) or {}) | notes)
        is_scored = validation.is_possible or find_evaluation(run, model)
        outcome = f" {headline(self._workspace, model)['title']}." if is_scored else ""
        return f"Model {model.number} is ready.{outcome}{skipped}"
