"""From scored proposals to an image's detections."""

from dataclasses import dataclass

import numpy as np
import torch
from torchvision.ops import batched_nms

from ..boxes import Regions, ScoredBoxes, area_xyxy, vote_xyxy
from .scorer import Scorer


def look_again(scorer: Scorer, regions: Regions, count: int) -> Regions:
    """Score the `count` best regions once more, at their regressed boxes and mirrored."""
    rows = np.argsort(-regions.scores.max(axis=1), kind="stable")[:count]
    second = scorer.mirrored(regions.boxes[rows, regions.scores[rows].argmax(axis=1)])
    scores, boxes = regions.scores.copy(), regions.boxes.copy()
    scores[rows], boxes[rows] = (scores[rows] + second.scores) / 2, second.boxes
    return Regions(scores, boxes, regions.proposals)


@dataclass(frozen=True)
class Detection:
    min_score: float
    nms_iou: float
    limit: int
    regression: bool
    second_look: int
    vote_iou: float

    def __call__(self, scorer: Scorer) -> ScoredBoxes:
        """The detections, best first."""
        regions = scorer(scorer.proposals)
        if not self.regression:
            regions = regions.without_regression()
        elif self.second_look:
            regions = look_again(scorer, regions, self.second_look)
        rows, labels = np.nonzero(regions.scores > self.min_score)
        found = ScoredBoxes(regions.boxes[rows, labels], labels, regions.scores[rows, labels])
        found = found[area_xyxy(found.boxes) > 0]
        arrays = map(torch.from_numpy, (found.boxes, found.scores, found.classes))
        kept = found[batched_nms(*arrays, self.nms_iou).numpy()[: self.limit]]
        if not self.vote_iou:
            return kept
        weights = (kept.classes[:, None] == found.classes) * found.scores
        voted = vote_xyxy(kept.boxes, found.boxes, weights, self.vote_iou)
        return ScoredBoxes(voted, kept.classes, kept.scores)
