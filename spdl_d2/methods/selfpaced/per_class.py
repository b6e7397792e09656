"""The default protocol. It departs from Algorithm 1, which from strong seed boxes does harm.

A detector that is retrained on its own regressed boxes drifts, and one that is shown only the
easy classes forgets the others. So here the latent variable is which of the seed boxes' candidates
is right, every tag takes part, and the pace is kept within each class.
"""

import math

import numpy as np

from ...seeding.sources.class_maps.instances import CANDIDATES_PER_OBJECT
from ...structures.boxes import ScoredBoxes, drop_nested, iou_xyxy, nms_xyxy, vote_xyxy
from ..base import Selection
from .protocols import Protocol, Round, ScoredImage, register_protocol

_SAME_OBJECT_IOU = 0.3
_VOTE_IOU = 0.6
_AGREEING_IOU = 0.7
_SUPPORT_POWER = 0.3  # Small, so that the candidates' agreement only tips the network's verdict.
_SECOND_OBJECT_SHARE = 0.5  # Of the best box's easiness; a further box with less is ignored.


def _choose_candidates(boxes: np.ndarray, label: int, confidence: np.ndarray) -> ScoredBoxes:
    """The objects of one class, from its (N, 4) seed boxes and the network's belief in each."""
    agreeing = (iou_xyxy(boxes, boxes) > _AGREEING_IOU).sum(axis=1)
    support = np.minimum(agreeing / CANDIDATES_PER_OBJECT, 1)
    easiness = confidence * support**_SUPPORT_POWER
    kept = nms_xyxy(boxes, easiness, _SAME_OBJECT_IOU)
    voted = vote_xyxy(boxes[kept], boxes, easiness, _VOTE_IOU)
    found = ScoredBoxes(voted, np.full(len(kept), label), easiness[kept])[drop_nested(voted)]
    return found.with_fields(ignore=found.scores < _SECOND_OBJECT_SHARE * found.scores[0])


@register_protocol("per_class")
class PerClassPace(Protocol):
    chooses_among_seeds = True

    def mine(self, image: ScoredImage) -> ScoredBoxes:
        seeds = image.first_boxes.sure()
        if not len(seeds):
            return seeds
        regions = image.seed_regions or image.rescore(seeds.boxes)
        own_class = np.arange(len(seeds)), seeds.classes
        # A box is easy if the network believes in it and would leave it where it is.
        stability = iou_xyxy(seeds.boxes, regions.boxes[own_class]).diagonal()
        confidence = regions.scores[own_class] * stability
        chosen = []
        for tag in np.unique(seeds.classes):
            own = seeds.classes == tag
            chosen.append(_choose_candidates(seeds.boxes[own], tag, confidence[own]))
        ignored = image.first_boxes[image.first_boxes.ignore].without_candidates()
        return ScoredBoxes.join([*chosen, ignored])

    def select(self, candidates: Selection, state: Round) -> Selection:
        """The easiest share r_t of each class's boxes. The rest are kept out of the background."""
        everything = ScoredBoxes.join(list(candidates.values())).sure()
        lowest = {}
        for label in np.unique(everything.classes):
            scores = np.sort(everything.scores[everything.classes == label])
            lowest[label] = scores[-math.ceil(state.ratio * len(scores))]
        selection = {}
        for sample, found in candidates.items():
            hard = found.scores < np.array([lowest.get(label, np.inf) for label in found.classes])
            if not (ignore := hard | found.ignore).all():
                selection[sample] = found.with_fields(ignore=ignore)
        return selection

    def label(self, image: ScoredImage) -> ScoredBoxes:
        found = self.mine(image).sure().plain()
        unseeded = np.setdiff1d(image.tags, found.classes).tolist()  # Their seeds were distrusted.
        return ScoredBoxes.join([found, image.regions.top_boxes(unseeded)])
