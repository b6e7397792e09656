"""The boxes around SAM's masks. It is prompted with what the other sources offer."""

import numpy as np

from ...masks.features import SamFeatures
from ...masks.geometry import mask_boxes
from ...structures.boxes import NO_BOXES, ScoredBoxes, nms_xyxy
from ...structures.records import ImageRecord
from .base import ANY_CLASS, Context, Offer, Source

_SAME_PROMPT_IOU = 0.5
_QUALITY_POWER = 4  # SAM rates nearly every mask over 0.7.


class SamMasks(Source):
    name = "sam"

    def __init__(self, context: Context, features: SamFeatures) -> None:
        self._features, self._most_points = features, context.cfg.SPDL.MASKS.POINTS
        self._memo = context.memo(self.name, features.identity)

    def offer(self, record: ImageRecord, earlier: ScoredBoxes) -> Offer:
        rows = nms_xyxy(earlier.boxes, earlier.scores, _SAME_PROMPT_IOU)[: self._most_points]
        centres = (earlier.boxes[rows] / record.scale).reshape(-1, 2, 2).mean(axis=1)
        if not (record.tags and len(rows)):
            return Offer(NO_BOXES)

        def find() -> ScoredBoxes:
            logits, quality = self._features.sam.from_points(self._features(record), centres)
            boxes = mask_boxes(logits.reshape(-1, *logits.shape[2:])) * record.scale
            scores = quality.ravel().clip(0, 1) ** _QUALITY_POWER
            return ScoredBoxes(boxes, np.full(len(boxes), ANY_CLASS), scores)

        return Offer(self._memo([record.digest, centres.tolist()], find))
