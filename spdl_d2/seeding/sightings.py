"""One tag in one image: the ways to box it, and what the object prior says of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..runs.extents import Source
from ..structures.boxes import ScoredBoxes, area_xyxy, inside_xyxy, iou_xyxy, nms_xyxy
from ..structures.records import ImageRecord
from .objects import NamedObjects

_SAME_IOU = 0.5
_INSIDE_SHARE = 0.75
_HOLDER_RATIO = 1.5  # A holder has at least so many times the area of what it holds.
_HOLDER_OBJECTNESS = 0.5
_MATCH_IOU = 0.55  # Two sources' boxes that overlap so much are averaged, as they err differently.
_SURE_NAMED_SCORE = 0.19  # A clear object that fits its class well.
# An object corrects a map's boxes only with this share of the image's best fit to the class.
# Otherwise clutter with a clear outline would pass for one of the class.
_ALIKE_FIT_SHARE = 0.6
_STRAY_SHARE = 0.5  # A map's box with under this share of such an object's objectness gives way.
_TOUCHING_MARGIN = 0.05  # Of a box's sides.


class Evidence(NamedTuple):
    """Each is from 0 to 1, and about the best box of its source unless it says otherwise."""

    map_objectness: float  # The prior's score for the class map's box.
    named_objectness: float  # And for the named object.
    map_in_object: float  # Whether the class map's box is a part of a named object.
    sources_agree: float  # Whether any of the class map's boxes is any named object.
    object_is_smaller: float  # Whether the named object is smaller than the class map's box.


def _best(seeds: ScoredBoxes) -> np.ndarray:
    """(1, 4), or (0, 4) if there is no box."""
    return seeds.without_candidates().sure().best_per_class().boxes


@dataclass(frozen=True)
class Sighting:
    """
    Attributes:
        image_seeds: all tags' seed boxes from the class maps, or from the model that is continued.
        is_inherited: whether they are that model's.
    """

    record: ImageRecord
    tag: int
    image_seeds: ScoredBoxes
    is_inherited: bool
    objects: NamedObjects

    @property
    def first(self) -> ScoredBoxes:
        return self.image_seeds[self.image_seeds.classes == self.tag]

    @cached_property
    def named(self) -> ScoredBoxes:
        """The prior's objects of this tag. Between like objects, the class maps' marks decide."""
        marks, fits = self.image_seeds.without_candidates().sure(), self.objects.fits[self.tag]
        if len(self.record.tags) > 1:
            bears = inside_xyxy(marks.boxes, self.objects.boxes) >= _INSIDE_SHARE
            own, rival = (bears[(marks.classes == self.tag) == x].any(0) for x in (True, False))
            fits = np.where(rival & ~own, 0, fits)
        return replace(self.objects, fits={self.tag: fits}).seeds(self.tag)

    def _holders(self, boxes: np.ndarray) -> np.ndarray:
        """For each box, the row of the likeliest larger object around it, or -1."""
        found, objectness = self.objects.boxes, self.objects.objectness
        is_larger = area_xyxy(found) >= _HOLDER_RATIO * area_xyxy(boxes)[:, None]
        scores = objectness * (is_larger & (inside_xyxy(boxes, found) >= _INSIDE_SHARE))
        return np.where(scores.max(1) >= _HOLDER_OBJECTNESS, scores.argmax(1), -1)

    def _grown(self, seeds: ScoredBoxes) -> ScoredBoxes:
        seeds = seeds.without_candidates()
        rows = self._holders(seeds.boxes)
        boxes = np.where(rows[:, None] >= 0, self.objects.boxes[rows], seeds.boxes)
        priority = seeds.scores - seeds.ignore  # Of two that became one, the sure one stays.
        return replace(seeds, boxes=boxes)[nms_xyxy(boxes, priority, _SAME_IOU)]

    def _alike(self, named: ScoredBoxes) -> ScoredBoxes:
        """Those of the prior's objects that look about as much like the class as any other here."""
        fits = self.objects.fits[self.tag]
        rows = iou_xyxy(named.boxes, self.objects.boxes).argmax(1)
        return named[fits[rows] >= _ALIKE_FIT_SHARE * fits.max()]

    def _both(self) -> ScoredBoxes:
        """The class map's boxes, corrected and completed by the named objects that are sure."""
        named, own, evidence = self.named.sure(), self.first, self.evidence()
        alike = self._alike(self.named)
        sure = alike[~alike.ignore & (alike.scores >= _SURE_NAMED_SCORE)]
        if len(sure) and evidence.map_objectness < _STRAY_SHARE * evidence.named_objectness:
            return alike
        ious = iou_xyxy(own.boxes, named.boxes)
        means = (own.boxes + named.boxes[ious.argmax(1)]) / 2
        own = replace(own, boxes=np.where(ious.max(1)[:, None] > _MATCH_IOU, means, own.boxes))
        main = own.without_candidates().sure().boxes
        shared = np.maximum(inside_xyxy(sure.boxes, main), inside_xyxy(main, sure.boxes).T)
        return ScoredBoxes.join([own, sure[shared.max(1, initial=0) <= _SAME_IOU]])

    def seeds(self, source: Source) -> ScoredBoxes:
        if source == "both":
            return self._both()
        base = self.first if source.startswith("class_maps") else self.named
        return self._grown(base) if source.endswith("grown") else base

    def best_box(self, source: Source) -> list[float]:
        return _best(self.seeds(source)).ravel().tolist()

    def is_held(self, source: Source) -> bool:
        """Whether that source's best box lies in a larger object."""
        return bool((self._holders(_best(self.seeds(source))) >= 0).any())

    def is_crowded(self, source: Source) -> bool:
        """Whether two of that source's boxes touch, where the prior sees an object for sure."""
        if self.named.scores.max() < _SURE_NAMED_SCORE:
            return False
        boxes = self.seeds(source).without_candidates().sure().boxes
        margins = _TOUCHING_MARGIN * (boxes[:, 2:] - boxes[:, :2])
        widened = boxes + np.hstack([-margins, margins])
        return bool(np.triu(iou_xyxy(widened, widened) > 0, 1).any())

    def evidence(self) -> Evidence:
        def objectness(box: np.ndarray) -> float:
            is_same = iou_xyxy(box, self.objects.boxes) >= _SAME_IOU
            return float((self.objects.objectness * is_same).max(initial=0))

        own, named = _best(self.first), self.named.sure().boxes
        is_part = (inside_xyxy(own, named) >= _INSIDE_SHARE) & (iou_xyxy(own, named) < _SAME_IOU)
        is_same = iou_xyxy(self.first.without_candidates().sure().boxes, named) >= _SAME_IOU
        is_smaller = area_xyxy(named[:1]) < area_xyxy(own)
        flags = (float(x.any()) for x in (is_part, is_same, is_smaller))
        return Evidence(objectness(own), objectness(named[:1]), *flags)

    def agreement(self, source: Source) -> float:
        """In a boxed image: the mean IoU of each box with the nearest of the other kind."""
        assert self.record.verified is not None
        given = self.record.verified.sure()
        found = self.seeds(source).without_candidates().sure()
        ious = iou_xyxy(found.boxes, given.boxes[given.classes == self.tag])
        return float(ious.max(0).mean() + ious.max(1).mean()) / 2 if ious.size else 0.0
