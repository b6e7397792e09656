"""Answering a click on an object, from the run's candidates and, if the person agrees, from SAM."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from threading import Lock

import numpy as np
from torch import Tensor

from ..masks.sam import Sam
from ..modeling.inputs import read_record
from ..runs.review_notes import read_review_notes, update_review_notes
from ..runs.run import Run
from ..structures.records import ImageRecord
from .candidates import CandidateFinder, Candidates
from .choices import Choices, around_point, others_like
from .sam_boxes import sam_boxes

_KEPT_IMAGES = 4  # Whose candidates and SAM features stay in memory.


class Proposer:
    """Points and boxes are in the images' pixels.

    Args:
        record: gives the image that has an index.
        lock: is held while a network runs.
    """

    def __init__(self, run: Run, record: Callable[[int], ImageRecord], lock: Lock) -> None:
        self._run, self._record, self._lock = run, record, lock
        self._cfg = run.first.config()
        self._finder: Callable[[int], CandidateFinder] = lru_cache(1)(
            lambda number: CandidateFinder(self._run.model(number))
        )
        self._candidates = lru_cache(_KEPT_IMAGES)(self._find_candidates)
        self._sam_features = lru_cache(_KEPT_IMAGES)(self._embed)

    @property
    def uses_sam(self) -> bool:
        """Whether the person has agreed to it, here or by training with it."""
        return bool(self._cfg.SPDL.MASKS.ENABLED or read_review_notes(self._run).get("sam"))

    @cached_property
    def _sam(self) -> Sam:
        return Sam.from_config(self._cfg, self._cfg.MODEL.DEVICE)

    def agree_to_sam(self) -> None:
        """This fetches its weights, if the machine lacks them."""
        with self._lock:
            _ = self._sam
        update_review_notes(self._run, sam=True)

    def _find_candidates(self, number: int, index: int) -> Candidates:
        found = self._finder(number).in_image(self._record(index))
        have_area = (found.boxes[:, 2:] - found.boxes[:, :2] >= 1).all(axis=1)
        return Candidates(*(x[have_area] for x in found))

    def _embed(self, index: int) -> list[Tensor]:
        record, white_level = self._record(index), self._cfg.SPDL.WHITE_LEVEL
        return self._sam.embed(read_record(record, self._sam.input_size, white_level))

    def _pool(self, index: int) -> Candidates:
        return self._candidates(self._run.current().number, index)

    def prepare(self, index: int) -> None:
        """Do now what the image's first click would have to wait for."""
        with self._lock:
            self._pool(index)
            if self.uses_sam:
                self._sam_features(index)

    def at(self, index: int, point: np.ndarray, examples: np.ndarray, *, with_sam: bool) -> Choices:
        """Boxes of the object at the xy `point`. See `around_point`."""
        record = self._record(index)
        scale = record.scale
        with self._lock:
            boxes, scores, _ = self._pool(index)
            near = self._finder(self._run.current().number).near(record, point)
            boxes, scores = np.vstack([boxes, near.boxes]), np.append(scores, near.scores)
            if with_sam:
                more, own = sam_boxes(self._sam, self._sam_features(index), point / scale[:2])
                boxes, scores = np.vstack([boxes, more * scale]), np.append(scores, own)
        return around_point(boxes, scores, point, examples)

    def alike(self, index: int, example: np.ndarray, taken: np.ndarray) -> Choices:
        """The other objects that look like the xyxy `example`, but for the (T, 4) `taken` ones."""
        with self._lock:
            return others_like(*self._pool(index), example, taken)
