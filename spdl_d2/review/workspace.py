"""What the review page works on: a run's images, a person's corrections, and a model's labels."""

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SpdlError
from ..evaluation.signs import ImageSigns, read_signs
from ..readers.names import quoted
from ..runs.correction_file import BoxList, Corrections, corrections_stamp, load_corrections
from ..runs.corrections import corrected_record, model_labels, to_box_list, with_verdicts
from ..runs.folder import ModelFolder
from ..runs.images import Peaks, has_changed
from ..runs.run import Run
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord
from ..utils.spool import Spool
from .hardest import DOUBTS, doubts, rank_images

logger = logging.getLogger(__name__)
GONE = "The file is gone, so this image is left out."
CHANGED = "The file has changed since the run saw it, so this image and its boxes are left out."


def inside(found: ScoredBoxes, width: int, height: int) -> ScoredBoxes:
    """The boxes as a person could have drawn them: within the image, and none empty."""
    boxes = found.boxes.astype(float).round(2).clip(0, [width, height] * 2)
    clipped = ScoredBoxes(boxes, found.classes, found.scores)
    return clipped[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]


class ModelLabels:
    """One model's labels of the run's images, and its doubts, which are read when first needed.

    Attributes:
        by_image: each image's labels, by its index in the workspace.
        boxes, images: all labels that are not to be ignored, and the index of each one's image.
    """

    def __init__(self, model: ModelFolder, indices: dict[str, int]) -> None:
        self.model, self._indices = model, indices
        labels = model_labels(model)
        self.by_image = Spool(labels[name] for name in indices)
        every = ScoredBoxes.join(labels[name].plain("ignore", "verified") for name in indices)
        images = np.repeat(np.arange(len(indices)), [len(labels[name]) for name in indices])
        self.boxes, self.images = every.sure(), images[~every.ignore]
        self._signs: Sequence[ImageSigns] = ()
        self._doubts = np.zeros((len(indices), len(DOUBTS)))
        self._ranked: list[int] = []
        self._lock = threading.Lock()

    @cached_property
    def _rows(self) -> dict[int, int]:
        """From an image's index in the workspace to that in the model's own files."""
        return {self._indices[x.name]: row for row, x in enumerate(self.model.records())}

    @cached_property
    def _peaks(self) -> Sequence[Peaks]:
        return self.model.peaks()

    def read_doubts(self) -> np.ndarray:
        """(images, kinds of `DOUBTS`): how strong each sign of a mistake is."""
        with self._lock:
            if not self._signs:
                signs, places = read_signs(self.model), list(self._rows)
                self._doubts[places] = list(map(doubts, signs))
                self._ranking = (places[x.index] for x in rank_images(self.model, signs))
                self._signs = signs
        return self._doubts

    def signs(self, index: int) -> ImageSigns | None:
        """None until `read_doubts` has been called, and for an image that the model lacks."""
        return self._signs[self._rows[index]] if self._signs and index in self._rows else None

    def peaks(self, index: int) -> Peaks | None:
        """Where the model sees most of each class in an image. None for an image that it lacks."""
        return self._peaks[self._rows[index]] if index in self._rows else None

    def hardest(self) -> Iterator[int]:
        """Image indices, the one most worth correcting first. The order stays as it is."""
        self.read_doubts()
        for position in count():
            with self._lock:
                if position == len(self._ranked):
                    if (index := next(self._ranking, None)) is None:
                        return
                    self._ranked.append(index)
            yield self._ranked[position]


class Workspace:
    """One run under review. The files are the truth, so other processes may change them too.

    The page names an image by its index in `records`, which are model 0's.

    Args:
        images: the folder that holds the training images now, if they have moved.

    Attributes:
        left_out: why, for each image that has been found to be gone or changed.
        tags, tag_images: all of model 0's tags, and the index of each one's image.
        network_lock: is held while a network answers a request.
    """

    def __init__(self, run: Run, images: Path | None = None) -> None:
        run.first.require_finished()
        self.run, self.moved_to = run, images
        self.records = run.first.records(images)
        if not any(Path(record.file_name).is_file() for record in self.records):
            raise SpdlError(
                f"The images of {run.path} are no longer where they were, such as "
                f"{self.records[0].file_name}. Give their folder with --images DIR."
            )
        self.indices = {record.name: index for index, record in enumerate(self.records)}
        self.white_level: float = run.first.config().SPDL.WHITE_LEVEL
        self.left_out: dict[int, str] = {}
        pairs = [(index, tag) for index, record in enumerate(self.records) for tag in record.tags]
        self.tag_images, self.tags = np.array(pairs, int).reshape(-1, 2).T
        self._first_new_class = len(run.first.classes())
        self._checked: dict[int, object] = {}
        self._said = corrections_stamp(run.first), load_corrections(run.first)
        self._labels = ModelLabels(run.current(), self.indices)
        self._lock, self.network_lock = threading.Lock(), threading.Lock()
        self.given = np.array([x.verified is not None for x in self.records])
        self.given[self._labels.images[self._labels.boxes.verified]] = True

    def said(self) -> Corrections:
        """The corrections as they are on disk. Change them with `changing_corrections`."""
        if (stamp := corrections_stamp(self.run.first)) != self._said[0]:
            self._said = stamp, load_corrections(self.run.first)
        return self._said[1]

    def labels(self) -> ModelLabels:
        """Those of the current model."""
        with self._lock:
            if (model := self.run.current()).number != self._labels.model.number:
                self._labels = ModelLabels(model, self.indices)
            return self._labels

    def record(self, index: Any) -> ImageRecord:
        """Raises ValueError unless `index` is an image's."""
        if type(index) is not int or not 0 <= index < len(self.records):
            raise ValueError(f"the run has no image {index}")
        return self.records[index]

    def known(self, index: int, said: Corrections) -> ImageRecord:
        """The image's record, with the tags that it has after all corrections."""
        return corrected_record(self.records[index], said, self._first_new_class)

    def tagged(self, label: int) -> np.ndarray:
        """The indices of the images that had this tag before any correction."""
        return self.tag_images[self.tags == label]

    def places(self, names: Any) -> list[int]:
        """The indices of those names that are the run's."""
        return [self.indices[name] for name in names if name in self.indices]

    def about(self, index: int) -> dict[str, Any]:
        """What the page needs to draw the image."""
        record = self.record(index)
        return {"index": index, "name": record.name, "width": record.width, "height": record.height}

    def model_boxes(self, index: int, labels: ModelLabels, said: Corrections) -> BoxList:
        record = self.records[index]
        found = labels.by_image[index].sure()
        if not self.given[index]:
            peaks = labels.peaks(index) if record.name in said.tags else None
            found = with_verdicts(found, record.name, said, peaks)
        return to_box_list(inside(found, record.width, record.height))

    def problem(self, index: int) -> str:
        """Why the image is left out, or "". Its file is read again only if it has been written."""
        record = self.records[index]
        try:
            status = os.stat(record.file_name)
            stamp: object = status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size
        except OSError:
            stamp = GONE
        if self._checked.get(index) != stamp:
            if stamp == GONE or has_changed(record):
                self.left_out[index] = GONE if stamp == GONE else CHANGED
            else:
                self.left_out.pop(index, None)
            self._checked[index] = stamp
        return self.left_out.get(index, "")

    def look_through(self, stop: threading.Event) -> None:
        """Read the doubts and check every file, which takes a while, and name those left out."""
        with suppress(SpdlError):  # The page says it, when it asks for them.
            self.labels().read_doubts()
        for index in range(len(self.records)):
            if stop.is_set():
                return
            self.problem(index)
        for problem, what in ((CHANGED, "have changed since the run saw them"), (GONE, "are gone")):
            found = sorted(self.left_out.copy().items())
            if names := [self.records[index].name for index, x in found if x == problem]:
                logger.warning(f"{len(names)} image(s) {what}, and are left out: {quoted(names)}.")
