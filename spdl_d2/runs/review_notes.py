"""`review.json`: where the review page was left, how its retraining ended, and if it uses SAM."""

import threading
from typing import Any

from ..errors import SpdlError
from .folder.names import REVIEW_NOTES
from .run import Run

_lock = threading.Lock()


def read_review_notes(run: Run) -> dict[str, Any]:
    """The file holds nobody's work, so one that is damaged counts as empty."""
    try:
        return run.first.read(REVIEW_NOTES)
    except SpdlError:
        return {}


def update_review_notes(run: Run, **notes: Any) -> None:
    with _lock:
        run.first.write(REVIEW_NOTES, read_review_notes(run) | notes)
