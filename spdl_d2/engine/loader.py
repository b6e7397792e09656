"""The training loader, whose stream the hook replaces at every iteration."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import MapDataset
from detectron2.utils import comm
from torch.utils.data import DataLoader

from ..boxes import ScoredBoxes
from ..data.mapper import Draw, PseudoBoxMapper
from ..data.records import ImageRecord
from ..errors import SpdlError


class SelfPacedLoader:
    """Return one from `build_train_loader`; `SelfPacedHook` fills it.

    It is its own iterator, so a trainer that called `iter` on it once still sees every switch.
    """

    def __init__(self, cfg: CfgNode) -> None:
        self._batch_size: int = cfg.SOLVER.IMS_PER_BATCH
        self._mirror: bool = not cfg.SPDL.MIRRORED_MEMBERS
        # Features missing from the cache need the model, which a worker does not have.
        self._workers: int = 0 if cfg.SPDL.BACKBONE.FROZEN else cfg.DATALOADER.NUM_WORKERS
        self._batches: Iterator[list[dict[str, Any]]] | None = None

    def __iter__(self) -> "SelfPacedLoader":
        return self

    def __next__(self) -> list[dict[str, Any]]:
        if self._batches is None:
            raise SpdlError(
                "SelfPacedLoader has no data: register a SelfPacedHook with the trainer."
            )
        return next(self._batches)

    def switch(
        self,
        images: Sequence[tuple[ImageRecord, ScoredBoxes]],
        mapper: PseudoBoxMapper,
        steps: range,
        random: np.random.Generator,
    ) -> None:
        """Serve these steps of shuffled passes over `images`. The old workers are ended."""
        passes = -(-steps.stop * self._batch_size // len(images))
        order = np.concatenate([random.permutation(len(images)) for _ in range(passes)])
        mirror = (random.random(len(order)) < 0.5) & self._mirror
        # A rank that the batch leaves nothing for repeats an image, since all must step together.
        mine = np.arange(
            comm.get_rank() % self._batch_size, self._batch_size, comm.get_world_size()
        )
        places = (np.array(steps, int)[:, None] * self._batch_size + mine).ravel()
        draws = [Draw(*images[int(order[place])], bool(mirror[place])) for place in places]
        loader = DataLoader(
            MapDataset(draws, mapper),
            batch_size=len(mine),
            num_workers=self._workers,
            collate_fn=list,
            generator=torch.Generator(),
        )
        self._batches = iter(loader)
