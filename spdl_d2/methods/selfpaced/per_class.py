"""The default protocol. It departs from Algorithm 1, which from strong seed boxes does harm.

A detector that is retrained on its own regressed boxes drifts, and one that is shown only the
easy classes forgets the others. So here the latent variable is which of the seed boxes' readings
is right, every tag takes part, and the pace is kept within each class.
"""

import math

import numpy as np

from ...boxes import ScoredBoxes, drop_nested, iou_xyxy, nms_xyxy, vote_xyxy
from .algorithm import Selection
from .protocols import Protocol, Round, ScoredImage, register_protocol

_SAME_OBJECT_IOU = 0.3
_VOTE_IOU = 0.6
_STABLE_IOU = 0.7
_FULL_SUPPORT = 9  # The seeding reads each map in this many ways.
_SECOND_OBJECT_SHARE = 0.5


def _choose_readings(boxes: np.ndarray, label: int, confidence: np.ndarray) -> ScoredBoxes:
    support = (iou_xyxy(boxes, boxes) > _STABLE_IOU).sum(axis=1)
    easiness = confidence * np.minimum(support / _FULL_SUPPORT, 1) ** 0.3
    kept = nms_xyxy(boxes, easiness, _SAME_OBJECT_IOU)
    voted = vote_xyxy(boxes[kept], boxes, easiness, _VOTE_IOU)
    found = ScoredBoxes(voted, np.full(len(kept), label), easiness[kept])[drop_nested(voted)]
    return found.with_fields(ignore=found.scores < _SECOND_OBJECT_SHARE * found.scores[0])


@register_protocol("per_class")
class PerClassPace(Protocol):
    def mine(self, image: ScoredImage) -> ScoredBoxes:
        first = image.first_boxes.sure()
        if not len(first):
            return first
        regions, own = image.rescore(first.boxes), (np.arange(len(first)), first.classes)
        # A box is easy if the network believes in it and would leave it where it is.
        confidence = regions.scores[own] * iou_xyxy(first.boxes, regions.boxes[own]).diagonal()
        chosen = [
            _choose_readings(
                first.boxes[first.classes == tag], tag, confidence[first.classes == tag]
            )
            for tag in np.unique(first.classes)
        ]
        doubtful = image.first_boxes[image.first_boxes.ignore].without_candidates()
        return ScoredBoxes.join([*chosen, doubtful])

    def select(self, candidates: Selection, state: Round) -> Selection:
        """The easiest share r_t of each class's boxes. The rest are kept out of the background."""
        everything = ScoredBoxes.join(list(candidates.values())).sure()
        lowest = {}
        for label in np.unique(everything.classes):
            scores = np.sort(everything.scores[everything.classes == label])
            lowest[label] = scores[-math.ceil(state.ratio * len(scores))]
        selection = {}
        for member, found in candidates.items():
            hard = found.scores < np.array([lowest[label] for label in found.classes])
            if not (unsure := hard | found.ignore).all():
                selection[member] = found.with_fields(ignore=unsure)
        return selection

    def label(self, image: ScoredImage) -> ScoredBoxes:
        return self.mine(image).sure().plain()
