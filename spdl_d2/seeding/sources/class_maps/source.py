"""The blobs or the peaks of each tag's class map, as candidates."""

import math

import numpy as np
from torch import Tensor

from ....structures.boxes import ScoredBoxes
from ....structures.records import ImageRecord, TaggedSet
from ....utils.passes import on_main_rank
from ..base import Context, Offer, Source
from .blobs import box_blobs, class_maps
from .patch_classifier import batch_size, train_patch_classifier
from .peaks import box_peaks

_FEWEST_STEPS = 100
_NARROW_SHARE = 0.05  # The patch classifier's first share where objects may be small.


class ClassMaps(Source):
    """With `small`, as in tiles, it looks for small objects and crowds."""

    name = "class_maps"

    def __init__(self, context: Context, images: TaggedSet, *, small: bool = False) -> None:
        self._context, self._small = context, small
        self.classifier = on_main_rank(lambda: self._learn(images)).to(context.model.device)

    def _learn(self, images: TaggedSet) -> Tensor:
        options = self._context.cfg.SPDL.FIRST_BOXES
        steps, share = options.STEPS, options.FIRST_SHARE
        if options.EPOCHS:
            needed = options.EPOCHS * len(images.records) / batch_size(len(images.classes))
            steps = min(steps, max(math.ceil(needed), _FEWEST_STEPS))
        context = self._context
        return train_patch_classifier(
            lambda some: [x[context.level] for x in context.source.features(context.model, some)],
            images.records,
            len(images.classes),
            steps=steps,
            first_share=min(share, _NARROW_SHARE) if self._small else share,
            random=context.random(),
            speed=options.STEPS / max(steps, 1),
        ).cpu()

    def maps(self, record: ImageRecord) -> np.ndarray:
        """(tags, H, W)."""
        return class_maps(self.classifier, self._context.features(record), record.tags)

    def offer(self, record: ImageRecord, earlier: ScoredBoxes) -> Offer:
        maps = self.maps(record) if record.tags else ()
        found = map(box_peaks if self._small else box_blobs, maps, record.tags)
        return Offer(ScoredBoxes.join(found).scaled(record.scale))
