"""The protocol of the default recipe: the detector labels its training images anew.

It only ever trains on random crops at random scales, so what it finds in a whole image is what it
has learnt of the class from all images. That includes objects which the seed boxes missed or took
for one. The tags rule out the other classes, and the seed boxes keep the edges from drifting.
"""

import numpy as np
from detectron2.config import CfgNode

from ...structures.boxes import Regions, ScoredBoxes, drop_nested, iou_xyxy, nms_xyxy, vote_xyxy
from ..base import Selection
from .protocols import Protocol, Round, ScoredImage, register_protocol

# The share of the tag's best score in the image that keeps a further box out of the background.
_IGNORED_SHARE = 0.25
_LEAST_OBJECT_SCORE = 0.2  # Of a further box. The tag vouches for the best one, at any score.
_VOTE_IOU = 0.6
_SNAP_IOU = 0.6
_SNAP_POWER = 4  # Of the IoU, so that the nearest seed boxes decide.


def find_objects(regions: Regions, label: int, nms_iou: float, object_share: float) -> ScoredBoxes:
    """The distinct boxes of a class that the image is known to show, best first.

    Those with less than `object_share` of the best score are marked to be ignored.
    """
    scores, boxes = regions.scores[:, label], regions.boxes[:, label]
    best = scores.max()
    likely = scores >= _IGNORED_SHARE * best
    scores, boxes = scores[likely], boxes[likely]
    kept = nms_xyxy(boxes, scores, nms_iou)
    voted = vote_xyxy(boxes[kept], boxes, scores**2, _VOTE_IOU)
    doubtful = scores[kept] < max(object_share * best, _LEAST_OBJECT_SCORE)
    doubtful[0] = False
    found = ScoredBoxes(voted, np.full(len(kept), label), scores[kept], ignore=doubtful)
    return found[drop_nested(voted)]


def snap_to_seeds(found: ScoredBoxes, seeds: ScoredBoxes) -> ScoredBoxes:
    """Each box as the mean of its class's seed boxes that nearly match it, if there are any."""
    same_class = found.classes[:, None] == seeds.classes
    weights = iou_xyxy(found.boxes, seeds.boxes) ** _SNAP_POWER * same_class
    snapped = vote_xyxy(found.boxes, seeds.boxes, weights, _SNAP_IOU)
    return ScoredBoxes(snapped, found.classes, found.scores, found.extras)


@register_protocol("relabel")
class Relabel(Protocol):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg)
        self.object_share: float = cfg.SPDL.RELABEL.OBJECT_SHARE

    def mine(self, image: ScoredImage) -> ScoredBoxes:
        found = [
            find_objects(image.regions, tag, self.nms_iou, self.object_share) for tag in image.tags
        ]
        return snap_to_seeds(ScoredBoxes.join(found), image.first_boxes.sure())

    def select(self, candidates: Selection, state: Round) -> Selection:
        """Every image. The doubtful boxes within each are ignored already."""
        return candidates

    def label(self, image: ScoredImage) -> ScoredBoxes:
        return self.mine(image).sure().plain()
