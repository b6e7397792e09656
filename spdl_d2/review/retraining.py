"""The page's "Retrain": it trains the next model in the background, and then judges it."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from ..engine.retraining import NothingNew, train_next_model, usable_images
from ..errors import SpdlError
from ..readers.names import quoted
from ..runs.correction_file import load_corrections
from ..runs.corrections import corrected_images
from ..runs.renaming import update_names
from ..runs.review_notes import read_review_notes, update_review_notes
from .cross_validation import FOLDS, CrossValidation
from .models import headline
from .workspace import Workspace

logger = logging.getLogger(__name__)
_TRIAL_COST = 0.5  # Against the retraining itself, which also labels every image.
_SECONDS_TO_ESTIMATE = 1.5  # A shorter stretch of work says too little of its speed.
_UNFINISHED = (
    "The last retraining was stopped before its end. “Continue retraining” goes on with it."
)


class _Cancelled(Exception):
    pass


@dataclass(frozen=True)
class Status:
    """
    Attributes:
        state: "idle", "running", "unfinished" or "failed".
        message: why it is unfinished or failed.
        news: how the last retraining went, if it ended well.
    """

    state: str = "idle"
    step: str = ""
    fraction: float = 0.0
    seconds_left: float | None = None
    message: str = ""
    news: str = ""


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
    """
    Attributes:
        busy: is held while it trains, and by any other work that must not overlap with that.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._run = workspace, workspace.run
        self._status = Status()
        self._cancelled = threading.Event()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._first_step: tuple[float, float] | None = None  # Its time, and the fraction then.
        self._ends: float | None = None  # The time at which it should end.
        self.busy = threading.Lock()

    @property
    def is_running(self) -> bool:
        return self._status.state == "running"

    def status(self) -> Status:
        """Unless it runs, this comes from the run folder, so it outlives the server."""
        if (status := self._status).state == "running":
            if self._cancelled.is_set():
                return replace(status, step="Stopping", seconds_left=None)
            return replace(
                status, seconds_left=self._ends and max(self._ends - time.monotonic(), 0)
            )
        if self._status.state == "failed":
            return self._status
        latest, noted = (
            self._run.models()[-1].number,
            read_review_notes(self._run).get("retraining"),
        )
        # A model that `spdl retrain` has finished since makes the note out of date.
        if isinstance(noted, dict) and noted.get("latest") == latest:
            failure = noted.get("failure")
            return Status("failed" if failure else "unfinished", message=failure or _UNFINISHED)
        if any(folder.number > latest for folder in self._run.unfinished()):
            return Status("unfinished", message=_UNFINISHED)
        return self._status

    def start(self) -> None:
        """Begin, or continue. Nothing happens if it is running already."""
        with self._starting:
            if self.is_running:
                return
            self._note()
            self._cancelled.clear()
            self._status, self._first_step, self._ends = Status("running", "Starting"), None, None
            # A daemon, so that Ctrl-C ends it. It continues from its last checkpoint.
            self._thread = threading.Thread(target=self._work, daemon=True)
            self._thread.start()

    def cancel(self) -> None:
        """It stops after the present step."""
        self._cancelled.set()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _note(self, failure: str = "") -> None:
        """Store that a retraining has not ended well, which is true until it does."""
        noted = {"latest": self._run.models()[-1].number, "failure": failure}
        update_review_notes(self._run, retraining=noted)

    def _report(self, step: str, fraction: float) -> None:
        if self._cancelled.is_set():
            raise _Cancelled
        now = time.monotonic()
        if self._first_step:
            seconds, done = now - self._first_step[0], fraction - self._first_step[1]
            if seconds > _SECONDS_TO_ESTIMATE and done > 0:
                self._ends = now + (1 - fraction) * seconds / done
        elif step != "Preparing":
            self._first_step = now, fraction
        self._status = Status("running", step, fraction)

    def _work(self) -> None:
        try:
            with self.busy:
                news = self._retrain_and_judge()
            update_review_notes(self._run, retraining=None)
            self._status = Status(news=news)
        except _Cancelled:
            self._status = Status()
        except Exception as error:  # The page must hear of it, or it would wait for ever.
            logger.error(f"Retraining failed: {error}", exc_info=not isinstance(error, SpdlError))
            message = f"Retraining failed. {_in_plain_words(error)} Your corrections are safe."
            with suppress(SpdlError):  # The disk may be full.
                self._note(message)
            self._status = Status("failed", message=message)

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
            model, share = run.make_current(same.model.number), 0
            if not model.number:
                return (
                    "There is nothing new to learn, so model 0 is current. Mark an image as done."
                )
            if "comparison" in (run.retraining_notes(model) or {}):
                return f"There is nothing new to learn, so model {model.number} is current."
        self._note()
        notes = validation.judge(model, lambda step, x: self._report(step, share + (1 - share) * x))
        notes["corrected"] = sum(record.name in said.images for record in images.records)
        run.finish_retraining(model, (run.retraining_notes(model) or {}) | notes)
        outcome = f" {headline(self._workspace, model)}." if validation.is_possible else ""
        return f"Model {model.number} is ready.{outcome}{skipped}"
