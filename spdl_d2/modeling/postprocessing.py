"""From scored regions to an image's detections."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from detectron2.config import CfgNode
from torch import Tensor
from torchvision.ops import batched_nms, box_iou

from .box_ops import areas


class RegionScores(NamedTuple):
    """What a detector says of R regions in each of N images, in the inputs' pixels."""

    scores: Tensor  # (N, R, K), without the background; 0 for padding.
    boxes: Tensor  # (N, R, K or 1, 4) xyxy, regressed.
    proposals: Tensor  # (N, R, 4) xyxy, the regions themselves.

    def by_image(self) -> list["RegionScores"]:
        """Each image's, as a batch of one."""
        rows = range(len(self.scores))
        return [RegionScores(*(x[row : row + 1] for x in self)) for row in rows]

    def clipped(self, size: tuple[int, int]) -> "RegionScores":
        """With the regressed boxes kept inside an input of this height and width."""
        left, top, right, bottom = self.boxes.clamp(min=0).unbind(-1)
        height, width = size
        sides = (
            left.clamp(max=width),
            top.clamp(max=height),
            right.clamp(max=width),
            bottom.clamp(max=height),
        )
        return self._replace(boxes=torch.stack(sides, dim=-1))


class Detections(NamedTuple):
    """One image's detections, best first."""

    boxes: Tensor  # (D, 4) xyxy, in the input's pixels.
    scores: Tensor
    classes: Tensor


@dataclass(frozen=True)
class Postprocessing:
    """A score floor, NMS within each class, and box voting.

    Attributes:
        limit: the most detections in an image.
        vote_iou: a detection becomes the score-weighted mean of its class's boxes that overlap it
            by more than this; 0 is off.
    """

    min_score: float
    nms_iou: float
    limit: int
    vote_iou: float

    @staticmethod
    def from_config(cfg: CfgNode) -> "Postprocessing":
        return Postprocessing(
            min_score=cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST,
            nms_iou=cfg.MODEL.ROI_HEADS.NMS_THRESH_TEST,
            limit=cfg.TEST.DETECTIONS_PER_IMAGE,
            vote_iou=cfg.SPDL.TEST.VOTE_IOU,
        )

    def __call__(self, scores: Tensor, boxes: Tensor) -> Detections:
        """For one image's (R, K) scores and (R, K or 1, 4) boxes."""
        boxes = boxes.expand(-1, scores.shape[1], -1)
        passed = ((scores > self.min_score) & (areas(boxes) > 0)).nonzero()
        rows, classes = passed[:, 0], passed[:, 1]
        boxes, scores = boxes[rows, classes], scores[rows, classes]
        kept = batched_nms(boxes, scores, classes, self.nms_iou)[: self.limit]
        kept_boxes = boxes[kept]
        if self.vote_iou:
            votes = (box_iou(kept_boxes, boxes) > self.vote_iou) & (classes[kept, None] == classes)
            weights = torch.where(votes, scores, 0)
            totals = weights.sum(1, keepdim=True)
            kept_boxes = torch.where(totals > 0, weights / totals @ boxes, kept_boxes)
        return Detections(kept_boxes, scores[kept], classes[kept])
