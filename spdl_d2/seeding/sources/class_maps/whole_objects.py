"""Class maps that show whole objects. Zoomed, they part touching ones better than the prior."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....structures.boxes import NO_BOXES, ScoredBoxes, inside_xyxy, iou_xyxy
from ....structures.records import ImageRecord
from ..base import Offer, Source

_LEAST_AGREEMENT, _COMPARED_IMAGES = 0.4, 48
_CLEAR_SCORE = 0.6  # Of an object, and of a blob.
_INSIDE_SHARE = 0.7
_UNSURE_SCORE = 0.3  # Of a blob that is not zoomed, and of a zoomed one's other boxes.


def shows_whole_objects(maps: Source, prior: Source, records: Sequence[ImageRecord]) -> bool:
    """Whether each tag's best blob tends to be a clear object, rather than a mark on one."""
    agreements = []
    for record in [x for x in records if x.tags][:_COMPARED_IMAGES]:
        blobs, objects = (source.offer(record, NO_BOXES).boxes for source in (maps, prior))
        ious = iou_xyxy(blobs.best_per_class().boxes, objects.boxes)
        agreements += (ious * objects.scores).max(axis=1).tolist()
    return bool(np.mean(agreements) >= _LEAST_AGREEMENT)


class WholeObjectMaps(Source):
    """Zooming is slow, so a tag whose blobs hold just one of the `earlier` objects goes without."""

    name = "whole_object_maps"

    def __init__(self, plain: Source, zoomed: Source) -> None:
        self._plain, self._zoomed = plain, zoomed

    def offer(self, record: ImageRecord, earlier: ScoredBoxes) -> Offer:
        blobs = self._plain.offer(record, earlier).boxes
        objects = earlier.boxes[earlier.scores > _CLEAR_SCORE]

        def held(tag: int) -> int:
            own = blobs.boxes[(blobs.classes == tag) & (blobs.scores > _CLEAR_SCORE)]
            return int((inside_xyxy(objects, own).max(axis=1, initial=0) > _INSIDE_SHARE).sum())

        unclear = [tag for tag in record.tags if held(tag) != 1]
        blobs = blobs[~np.isin(blobs.classes, unclear)]
        found = self._zoomed.offer(replace(record, tags=unclear), earlier).boxes
        scores = np.where(found.ignore | found.candidate, _UNSURE_SCORE, 1)
        parts = (
            replace(blobs, scores=_UNSURE_SCORE * blobs.scores),
            ScoredBoxes(found.boxes, found.classes, scores),
        )
        return Offer(ScoredBoxes.join(parts))
