"""The cache of SAM's features. They do not depend on tags, so all runs on an image share them."""

from collections.abc import Sequence

import torch
from detectron2.config import CfgNode
from torch import Tensor

from ..modeling.inputs import read_record
from ..structures.records import ImageRecord
from ..utils.cache import Arrays, Cache
from ..utils.files import file_digest
from ..utils.passes import my_shard
from .sam import Sam, find_weights

# Half-precision maps of 32, 64 and 256 channels at strides 4, 8 and 16.
_BYTES_A_PIXEL = 2 * (32 / 4**2 + 64 / 8**2 + 256 / 16**2)


class SamFeatures:
    """`SamFeatures(...)(record)` is `sam.embed` of that image, computed once.

    Attributes:
        sam: the config's model.
        identity: all that its answers depend on, besides the image and the prompts.
    """

    def __init__(
        self, cfg: CfgNode, device: torch.device, cache: Cache, white_level: float
    ) -> None:
        options = cfg.SPDL.MASKS
        self.sam, self._cache = Sam.from_config(cfg, device), cache
        self.identity = [file_digest(find_weights(options.WEIGHTS)), options.INPUT_SIZE]
        self.identity += [white_level] if white_level else []
        self._white_level = white_level
        self._stored = cache.namespace("sam_features", self.identity)

    def announce(self, records: Sequence[ImageRecord]) -> None:
        missing = sum(record.digest not in self._stored for record in my_shard(records))
        size = missing * self.sam.input_size**2 * _BYTES_A_PIXEL
        self._cache.announce(f"SAM features of {missing} images", size)

    def __call__(self, record: ImageRecord) -> list[Tensor]:
        def compute() -> Arrays:
            maps = self.sam.embed(read_record(record, self.sam.input_size, self._white_level))
            return {
                f"level{level}": features.permute(0, 2, 3, 1).half().contiguous().cpu().numpy()
                for level, features in enumerate(maps)
            }

        arrays = self._stored.fetch(record.digest, compute)
        return [torch.from_numpy(arrays[name]).permute(0, 3, 1, 2) for name in sorted(arrays)]
