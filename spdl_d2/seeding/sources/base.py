"""What every source of candidate boxes shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from detectron2.config import CfgNode
from torch import Tensor

from ...data.source import ImageSource
from ...masks.features import SamFeatures
from ...modeling.backbones.dinov2 import MIXED_LAYERS
from ...modeling.meta_arch import SpdlDetector
from ...modeling.weights import weights_digest
from ...structures.boxes import ScoredBoxes
from ...structures.records import ImageRecord
from ...utils.cache import Cache
from ...utils.files import value_digest

ANY_CLASS = -1  # The class of a box that is offered for all of its image's tags.
_VERSION = 5  # Part of the cache key: raise it with any change to a cached source's boxes.
_PREFERRED_STRIDE = 14  # Of a backbone with several maps, the one nearest to this is used.
# Takes what an image's boxes are made from, and a function that makes them.
Memo = Callable[[Any, Callable[[], ScoredBoxes]], ScoredBoxes]


@dataclass(frozen=True)
class Context:
    """What seeding works with."""

    cfg: CfgNode
    model: SpdlDetector
    source: ImageSource
    cache: Cache

    def random(self) -> np.random.Generator:
        return np.random.default_rng(max(self.cfg.SEED, 0))

    @property
    def level(self) -> str:
        """The name of the feature map that says what a patch is."""
        strides = self.model.strides
        return min(strides, key=lambda name: abs(strides[name] - _PREFERRED_STRIDE))

    @cached_property
    def sam(self) -> SamFeatures | None:
        if not self.cfg.SPDL.MASKS.ENABLED:
            return None
        return SamFeatures(self.cfg, self.model.device, self.cache, self.model.resize.white_level)

    def features(self, record: ImageRecord) -> Tensor:
        """That (C, H, W) map."""
        return self.source.features(self.model, [record])[0][self.level]

    def details(self, record: ImageRecord) -> Tensor:
        """The (C, H, W) mix of the middle layers, which keeps more of shapes and textures."""
        return self.source.features(self.model, [record])[0][MIXED_LAYERS]

    def memo(self, *settings: Any) -> Memo:
        """Keeps a source's boxes in the cache. `settings` are all that they depend on, besides
        the image and how the backbone sees it."""
        model = self.model
        view = [repr(model.resize), model.resize.white_level, model.tiles_per_side]
        key = [_VERSION, weights_digest(model.backbone), view, settings]
        stored = self.cache.namespace("candidates", key)
        return lambda made_from, make: ScoredBoxes.from_arrays(
            stored.fetch(value_digest(made_from), lambda: make().as_arrays())
        )


class Offer(NamedTuple):
    """What a source says of one image.

    Attributes:
        boxes: in its pixels. A score, from 0 to 1, is how surely the box is one whole object.
        allowed: (H, W) over the image, False where the source rules out any object.
    """

    boxes: ScoredBoxes
    allowed: np.ndarray | None = None


class Source:
    """It learns what it needs when it is made. Its `name` is its row in the table of weights."""

    name: str

    def offer(self, record: ImageRecord, earlier: ScoredBoxes) -> Offer:
        """`earlier` is what the sources before it have offered."""
        raise NotImplementedError
