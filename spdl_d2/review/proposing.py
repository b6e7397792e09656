"""Answering a click on an object, from the run's candidates and, if the person agrees, from SAM."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from torch import Tensor

from ..masks.sam import Sam
from ..modeling.inputs import read_record
from ..runs.review_notes import read_review_notes, update_review_notes
from ..structures.records import ImageRecord
from .candidates import Candidates, candidate_finder
from .choices import Choices, around_point, others_like
from .sam_boxes import sam_boxes
from .workspace import Workspace

_KEPT_IMAGES = 4  # Whose candidates and SAM features stay in memory.


class Proposer:
    """Images are indices into the workspace. Points and boxes are in their pixels."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._run = workspace, workspace.run
        self._finder: Callable[[int], Callable[[ImageRecord], Candidates]] = lru_cache(1)(
            lambda number: candidate_finder(self._run.model(number))
        )
        self._candidates = lru_cache(_KEPT_IMAGES)(self._find_candidates)
        self._sam_features = lru_cache(_KEPT_IMAGES)(self._embed)

    @property
    def uses_sam(self) -> bool:
        """Whether the person has agreed to it, here or by training with it."""
        return self._has_masks or bool(read_review_notes(self._run).get("sam"))

    @cached_property
    def _has_masks(self) -> bool:
        return bool(self._run.first.config().SPDL.MASKS.ENABLED)

    @cached_property
    def _sam(self) -> Sam:
        cfg = self._run.first.config()
        return Sam.from_config(cfg, cfg.MODEL.DEVICE)

    def agree_to_sam(self) -> None:
        """This fetches its weights, if the machine lacks them."""
        with self._workspace.network_lock:
            _ = self._sam
        update_review_notes(self._run, sam=True)

    def _find_candidates(self, number: int, index: int) -> Candidates:
        found = self._finder(number)(self._workspace.record(index))
        have_area = (found.boxes[:, 2:] - found.boxes[:, :2] >= 1).all(axis=1)
        return Candidates(*(x[have_area] for x in found))

    def _embed(self, index: int) -> list[Tensor]:
        record, white_level = self._workspace.record(index), self._workspace.white_level
        return self._sam.embed(read_record(record, self._sam.input_size, white_level))

    def _pool(self, index: int) -> Candidates:
        return self._candidates(self._run.current().number, index)

    def prepare(self, index: int) -> None:
        """Do now what the image's first click would have to wait for."""
        with self._workspace.network_lock:
            self._pool(index)
            if self.uses_sam:
                self._sam_features(index)

    def at(self, index: int, point: np.ndarray, examples: np.ndarray, *, with_sam: bool) -> Choices:
        """Boxes of the object at the xy `point`. See `around_point`."""
        scale = self._workspace.record(index).scale
        with self._workspace.network_lock:
            boxes, scores, _ = self._pool(index)
            if with_sam:
                more, own = sam_boxes(self._sam, self._sam_features(index), point / scale[:2])
                boxes, scores = np.vstack([boxes, more * scale]), np.append(scores, own)
        return around_point(boxes, scores, point, examples)

    def alike(self, index: int, example: np.ndarray, taken: np.ndarray) -> Choices:
        """The other objects that look like the xyxy `example`, but for the (T, 4) `taken` ones."""
        with self._workspace.network_lock:
            return others_like(*self._pool(index), example, taken)
