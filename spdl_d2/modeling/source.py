"""Turning records into what the network takes, through the feature cache where it applies."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict

import numpy as np
import torch

from ..data.records import ImageRecord
from ..data.views import Framing, View
from ..utils.cache import Cache
from ..utils.passes import map_network, my_shard
from .fast_rcnn import Input, SpdlFastRCNN
from .heads import Maps
from .weights import weights_digest


class Features:
    """A frozen backbone's maps, computed once per image, weights and preprocessing."""

    def __init__(self, model: SpdlFastRCNN, cache: Cache) -> None:
        self._model, self.cache = model, cache
        self.identity = [
            type(model.backbone).__name__,
            weights_digest(model.backbone),
            model.head.strides,
            asdict(model.framing),
            model.pixel_mean.tolist(),
            model.pixel_std.tolist(),
        ]
        self._stored = cache.namespace("features", self.identity)

    def __call__(self, record: ImageRecord) -> Maps:
        def compute() -> dict[str, np.ndarray]:
            maps = self._model.embed(self._model.framing.read(record)[None]).items()
            return {
                name: x[0].permute(1, 2, 0).half().contiguous().cpu().numpy() for name, x in maps
            }

        arrays = self._stored.fetch(record.digest, compute)
        return {name: torch.from_numpy(array).permute(2, 0, 1) for name, array in arrays.items()}

    def _store(self, record: ImageRecord) -> None:
        if self.cache.has_room():
            self(record)

    def prepare(self, records: Sequence[ImageRecord]) -> None:
        model = self._model
        missing = [record for record in my_shard(records) if record.digest not in self._stored]
        shapes = [model.backbone.output_shape()[name] for name in model.head.strides]
        pixels = sum(math.prod(model.framing.frame(r.width, r.height)) for r in missing)
        size = pixels * sum(2 * shape.channels / shape.stride**2 for shape in shapes)
        self.cache.announce(f"features of {len(missing)} images", size)
        map_network(self._store, missing, "Features", model.device)


class ImageSource:
    def __init__(
        self,
        framing: Framing,
        features: Features | None,
        proposals: Callable[[ImageRecord], np.ndarray],
        top_k: int,
    ) -> None:
        self.framing, self.features = framing, features
        self._proposals, self._top_k = proposals, top_k

    def proposals(self, record: ImageRecord) -> np.ndarray:
        return self._proposals(record)[: self._top_k]

    def planes(self, record: ImageRecord) -> Maps:
        return self.features(record) if self.features else {"image": self.framing.read(record)}

    def view(self, record: ImageRecord) -> View:
        frame = self.framing.frame(record.width, record.height)
        view = View(self.planes(record), frame, self.proposals(record) / record.scale)
        return view.mirrored() if record.flipped else view

    def input(self, record: ImageRecord) -> Input:
        return self.view(record).as_input() | {"width": record.width, "height": record.height}
