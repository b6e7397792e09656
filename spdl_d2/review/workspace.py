"""What the review page works on: the queue of images, their boxes, and a retraining in progress."""

import logging
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..errors import SpdlError
from ..inference.draw import class_colour
from ..runs.corrections import (
    BoxList,
    check_box_list,
    original_run,
    read_box_lists,
    revision,
    save_correction,
    to_box_list,
)
from ..runs.folder import RunFolder
from ..utils.files import value_digest
from .hardest import rank_images
from .retraining import RESULT, Retrain, describe_result, latest_run, retrain_and_compare

logger = logging.getLogger(__name__)
_BATCH = 20  # Images that are offered at a time.


@dataclass(frozen=True)
class RetrainingStatus:
    running: bool = False
    step: str = ""
    fraction: float = 0.0
    error: str | None = None


class Workspace:
    """One run under review. The corrections on disk are the truth; none is kept in memory.

    Args:
        run: a finished run, or one that was retrained from it.
        retrain: what trains a new model.
        images: the folder that holds the training images now, if they have moved.
    """

    def __init__(self, run: RunFolder, retrain: Retrain, images: Path | None = None) -> None:
        run.require_finished()
        self.run, self._retrain = original_run(run), retrain
        self.records = self.run.records(images)
        if not any(Path(record.file_name).is_file() for record in self.records):
            raise SpdlError(
                f"The images of {run.path} are no longer where they were, such as "
                f"{self.records[0].file_name}. Give their folder with --images DIR."
            )
        self.classes: list[str] = self.run.read("classes.json")["names"]
        self.id = value_digest([str(self.run.path.resolve()), self.run.read("run.json")])
        self._indices = {record.name: index for index, record in enumerate(self.records)}
        self._status = RetrainingStatus()
        self._lock = threading.RLock()
        self._show(latest_run(self.run))
        if not self._queue:
            raise SpdlError(f"Every image of {run.path} was given its boxes; none needs review.")

    def _show(self, model: RunFolder) -> None:
        """Offer this model's boxes: the images corrected so far, and then its hardest."""
        labels = model.read_boxes("labels.json")
        with self._lock:
            self._model, self._labels = model, labels
            self._result = None if model is self.run else model.read(RESULT)
            self._queue: dict[int, str] = {}  # From an image's index to why it is offered.
            self._add_corrected(read_box_lists(self.run))
            self._ranking = rank_images(model)
            self.add_images()

    def _add_corrected(self, corrections: dict[str, BoxList]) -> None:
        for name in filter(self._indices.__contains__, corrections):
            self._queue.setdefault(self._indices[name], "")

    def add_images(self) -> None:
        """Lengthen the queue with the next hardest images."""
        with self._lock:
            for _ in range(_BATCH):
                if choice := next(self._ranking, None):
                    self._queue[choice.index] = choice.reason
            self._more = choice is not None

    def _correction(self, index: int, corrections: dict[str, BoxList]) -> dict[str, Any]:
        items = corrections.get(self.records[index].name)
        return {"correction": items, "revision": revision(items)}

    def correction(self, index: int) -> dict[str, Any]:
        """The image's saved boxes or None, and the revision that a change to them must name."""
        return self._correction(index, read_box_lists(self.run))

    def save(self, index: int, boxes: Any, expected: str) -> None:
        """Save what the page sent. Raises ValueError if those are not boxes of this image."""
        record = self.records[index]
        size = record.width, record.height
        items = None if boxes is None else check_box_list(boxes, *size, len(self.classes))
        save_correction(self.run, record.name, size, items, expected)

    def _image(self, index: int) -> dict[str, Any]:
        record = self.records[index]
        return {"index": index, "name": record.name, "width": record.width, "height": record.height}

    def _describe_result(self) -> dict[str, Any] | None:
        if self._result is None:
            return None
        title, summary = describe_result(self._result)
        return {
            "title": title,
            "summary": summary,
            "verdict": self._result["verdict"],
            "scores": self._result["scores"],
            "folder": str(self._model.path),
            "earlier_folder": str(self.run.path / self._result["earlier"]),
            "examples": [
                x | self._image(self._indices[x["name"]]) for x in self._result["examples"]
            ],
        }

    def state(self) -> dict[str, Any]:
        """All that the page shows."""
        corrections = read_box_lists(self.run)
        with self._lock:
            self._add_corrected(corrections)  # Another process may have saved some.
            held_out = self._result["held_out"] if self._result else []
            images = [
                {
                    **self._image(index),
                    **self._correction(index, corrections),
                    "tags": list(self.records[index].tags),
                    "reason": reason,
                    "found": Path(self.records[index].file_name).is_file(),
                    "held_out": self.records[index].name in held_out,
                    "model_boxes": to_box_list(self._labels[index].sure()),
                }
                for index, reason in self._queue.items()
            ]
            return {
                "id": self.id,
                "name": self.run.path.resolve().name,
                "classes": [
                    {"name": name, "colour": class_colour(label)}
                    for label, name in enumerate(self.classes)
                ],
                "images": images,
                "more": self._more,
                "retraining": asdict(self._status),
                "result": self._describe_result(),
            }

    def start_retraining(self, hold_out: bool) -> bool:
        """Begin in the background. False if a retraining is running already."""
        with self._lock:
            if self._status.running:
                return False
            self._status = RetrainingStatus(True, "Starting")
        # A daemon, so that Ctrl-C ends it. A folder that it left incomplete is never used.
        threading.Thread(target=self._retrain_now, args=(hold_out,), daemon=True).start()
        return True

    def _retrain_now(self, hold_out: bool) -> None:
        def progress(step: str, fraction: float) -> None:
            self._status = RetrainingStatus(True, step, fraction)

        try:
            model = retrain_and_compare(
                self.run, self.records, self._retrain, progress, hold_out=hold_out
            )
            self._show(model)
            self._status = RetrainingStatus()
        except SpdlError as error:
            self._status = RetrainingStatus(error=str(error))
        except Exception as error:  # The page must hear of it, or it would wait for ever.
            logger.exception("Retraining failed.")
            self._status = RetrainingStatus(error=f"{error!r}; the terminal has the details.")
