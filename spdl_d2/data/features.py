"""A frozen backbone's features, computed once for each image, weights and input size."""

import math
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import torch

from ..modeling.meta_arch import Features, SpdlDetector
from ..modeling.weights import weights_digest
from ..structures.records import ImageRecord
from ..utils.cache import Arrays, Cache

# A few hundred images. On a CPU, the system's file cache serves the rest at a millisecond each.
_CPU_MEMORY_BYTES = 400e6
_GPU_MEMORY_SHARE = 0.5  # Of what is free.
_OTHER_DEVICE_BYTES = 1e9


def _memory_budget(device: torch.device) -> float:
    if device.type == "cuda":
        return _GPU_MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]
    return _CPU_MEMORY_BYTES if device.type == "cpu" else _OTHER_DEVICE_BYTES


class FeatureStore:
    """Serves features from the model's device while they fit there, and else from the cache."""

    def __init__(self, model: SpdlDetector, cache: Cache) -> None:
        self._model, self._cache = model, cache
        identity: list[object] = [
            type(model.backbone).__name__,
            weights_digest(model.backbone),
            model.strides,
            {key: x for key, x in asdict(model.resize).items() if x or key != "white_level"},
            model.pixel_mean.tolist(),
            model.pixel_std.tolist(),
        ]
        if model.tiles_per_side > 1:
            identity.append(model.tiles_per_side)
        self._on_disk = cache.namespace("features", identity)
        self._in_memory: dict[str, Features] = {}
        self._free_bytes = _memory_budget(model.device)

    @property
    def overflows(self) -> bool:
        """Whether some features have to be read from the disk at every use."""
        return self._free_bytes < 0

    def __call__(self, record: ImageRecord) -> Features:
        """The unflipped image's (C, H, W) features, in 16 bits. Callers must not change them."""
        if record.digest in self._in_memory:
            return self._in_memory[record.digest]
        arrays = self._on_disk.fetch(record.digest, lambda: self._compute([record])[0])
        dtype = torch.bfloat16 if self._model.dtype == torch.bfloat16 else torch.float16
        features = {
            name: torch.from_numpy(array).to(self._model.device, dtype).permute(2, 0, 1)
            for name, array in arrays.items()
        }
        self._free_bytes -= sum(array.nbytes for array in arrays.values())
        if not self.overflows:
            self._in_memory[record.digest] = features
        return features

    @torch.no_grad()
    def _compute(self, records: Sequence[ImageRecord]) -> list[Arrays]:
        pixels = torch.stack([self._model.resize.read(record) for record in records])
        stacked: dict[str, np.ndarray] = {
            name: batch.permute(0, 2, 3, 1).half().contiguous().cpu().numpy()
            for name, batch in self._model.embed(pixels).items()
        }
        return [{name: stacked[name][row] for name in stacked} for row in range(len(records))]

    def lacks(self, record: ImageRecord) -> bool:
        return record.digest not in self._on_disk

    def announce(self, records: Sequence[ImageRecord]) -> None:
        """Say how much disk these images' features will take, and stop if there is too little."""
        model = self._model
        shapes = [model.backbone.output_shape()[name] for name in model.strides]
        bytes_per_pixel = sum(2 * shape.channels / shape.stride**2 for shape in shapes)
        pixels = sum(math.prod(model.input_size(record)) for record in records)
        self._cache.announce(f"features of {len(records)} images", pixels * bytes_per_pixel)

    def fill(self, records: Sequence[ImageRecord]) -> None:
        """Put the features of a batch of images, all of one input size, into the cache."""
        missing = list(filter(self.lacks, records))
        if missing and self._cache.has_room():
            for record, arrays in zip(missing, self._compute(missing), strict=True):
                self._on_disk.store(record.digest, arrays)
