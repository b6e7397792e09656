"""`review.json`: where the review page was left, and how its last retraining ended."""

import threading
from typing import Any

from ..errors import SpdlError
from .run import Run

_FILE = "review.json"
_lock = threading.Lock()


def read_review_notes(run: Run) -> dict[str, Any]:
    """The file holds nobody's work, so one that is damaged counts as empty."""
    try:
        return run.first.read(_FILE)
    except SpdlError:
        return {}


def update_review_notes(run: Run, **notes: Any) -> None:
    with _lock:
        run.first.write(_FILE, read_review_notes(run) | notes)
