"""The protocol of the default recipe: the detector labels its training images anew.

It only ever trains on random crops at random scales, so what it finds in a whole image is what it
has learnt of the class from all images. That includes objects which the seed boxes missed or took
for one. The tags rule out the other classes, and the seed boxes keep the edges from drifting.
"""

from detectron2.config import CfgNode

from ...seeding.choose import near_best, pick_objects
from ...structures.boxes import ScoredBoxes, iou_xyxy, vote_xyxy
from ..base import Selection
from .protocols import Protocol, Round, ScoredImage, register_protocol

_LEAST_OBJECT_SCORE = 0.2  # Of a further box. The tag vouches for the best one, at any score.
_SNAP_IOU = 0.6
_SNAP_POWER = 4  # Of the IoU, so that the nearest seed boxes decide.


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
        boxes, scores = image.regions.boxes, image.regions.scores
        is_clear = near_best(scores, self.object_share, _LEAST_OBJECT_SCORE)
        found = [
            pick_objects(boxes[:, tag], scores[:, tag], tag, is_clear[:, tag], self.nms_iou)
            for tag in image.tags
        ]
        return snap_to_seeds(ScoredBoxes.join(found), image.first_boxes.sure())

    def select(self, candidates: Selection, state: Round) -> Selection:
        """Every image. The doubtful boxes within each are ignored already."""
        return candidates

    def label(self, image: ScoredImage) -> ScoredBoxes:
        return self.mine(image).sure().plain()
