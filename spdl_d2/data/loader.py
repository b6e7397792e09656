"""The training loader, whose data set the hook replaces at every phase."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from ..errors import SpdlError
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord
from ..utils.threads import read_ahead
from .mapper import PseudoBoxMapper
from .source import ImageSource

Mapper = Callable[[dict[str, Any]], dict[str, Any]]


@dataclass
class _Batches(Dataset):
    """One rank's batches of a phase.

    Attributes:
        order: (steps, images) indices into `samples`.
        random_seeds: (steps,) for the augmentations, so that a resumed run repeats them.
    """

    samples: Sequence[tuple[ImageRecord, ScoredBoxes]]
    source: ImageSource
    mapper: Mapper
    model_inputs: dict[str, Any]
    order: np.ndarray
    random_seeds: np.ndarray

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, step: int) -> list[dict[str, Any]]:
        return self.map(step, self.read(step))

    def read(self, step: int) -> list[dict[str, Any]]:
        return [self.source.dataset_dict(*self.samples[index]) for index in self.order[step]]

    def map(self, step: int, dataset_dicts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        records = [self.samples[index][0] for index in self.order[step]]
        callers_state = np.random.get_state()
        np.random.seed(self.random_seeds[step])  # Detectron2's augmentations draw from this.
        try:
            inputs = [self.mapper(entry) for entry in dataset_dicts]
        finally:
            np.random.set_state(callers_state)
        return [
            image
            | {"tags": record.tags, "unknown": record.unknown}
            | {"verified": record.verified is not None}
            | self.model_inputs
            for image, record in zip(inputs, records, strict=True)
        ]


class SelfPacedLoader:
    """Return one from `build_train_loader`; `SelfPacedHook` fills it.

    It is its own iterator, so a trainer that called `iter` on it once still sees every switch.

    Args:
        mapper: from a dataset dict to a model input; by default `PseudoBoxMapper(cfg, True)`.
    """

    def __init__(self, cfg: CfgNode, mapper: Mapper | None = None) -> None:
        self._batch_size: int = cfg.SOLVER.IMS_PER_BATCH
        self._workers: int = cfg.DATALOADER.NUM_WORKERS
        self._device_type = torch.device(cfg.MODEL.DEVICE).type
        self._mapper = mapper or PseudoBoxMapper(cfg, True)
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
        samples: Sequence[tuple[ImageRecord, ScoredBoxes]],
        source: ImageSource,
        steps: range,
        random: np.random.Generator,
        model_inputs: dict[str, Any],
    ) -> None:
        """Serve these `steps` of shuffled passes over `samples`. The old workers are ended.

        Args:
            samples: images, each with the boxes to train on.
            random: the same on every rank, and whatever `steps` begins at.
            model_inputs: values that join every input.
        """
        size, rank, ranks = self._batch_size, comm.get_rank(), comm.get_world_size()
        passes = max(math.ceil(steps.stop * size / len(samples)), 1)
        shuffled = np.concatenate([random.permutation(len(samples)) for _ in range(passes)])
        by_step = shuffled[: steps.stop * size].reshape(-1, size)
        # A rank that the batch leaves nothing for repeats an image, since all must step together.
        order = by_step[steps.start :, rank % size :: ranks]
        random_seeds = random.integers(2**32, size=(steps.stop, ranks))[steps.start :, rank]
        self._batches = self._serve(
            _Batches(samples, source, self._mapper, model_inputs, order, random_seeds)
        )

    def _serve(self, batches: _Batches) -> Iterator[list[dict[str, Any]]]:
        store, steps = batches.source.store, range(len(batches))
        if store is None:
            # With a generator of its own, the loader leaves torch's seed for this step alone.
            yield from DataLoader(
                batches,
                None,
                num_workers=self._workers,
                collate_fn=list,
                generator=torch.Generator(),
            )
        elif store.overflows and self._device_type in ("cpu", "cuda"):
            # Threads, since features that the cache lacks need the model, which a worker has not.
            threads = 1 if self._device_type == "cpu" else 0
            yield from map(batches.map, steps, read_ahead(batches.read, steps, threads))
        else:
            yield from map(batches.__getitem__, steps)
