"""What a person said of single boxes of an image, which leaves the rest of it unknown."""

from dataclasses import dataclass

import numpy as np

from .boxes import NO_BOXES, ScoredBoxes, iou_xyxy

SAME_BOX_IOU = 0.5  # A later model's box of the same class is the one that was judged.


@dataclass(frozen=True)
class BoxVerdicts:
    """A box that was given another class is rejected under the old, and confirmed under the new."""

    confirmed: ScoredBoxes = NO_BOXES
    rejected: ScoredBoxes = NO_BOXES

    def covers(self, found: ScoredBoxes) -> np.ndarray:
        """A mask of the boxes of `found` of which something was said."""
        judged = ScoredBoxes.join([self.confirmed, self.rejected])
        same_class = found.classes[:, None] == judged.classes
        same_place = iou_xyxy(found.boxes, judged.boxes) >= SAME_BOX_IOU
        return (same_class & same_place).any(axis=1)

    def unjudged(self, found: ScoredBoxes) -> ScoredBoxes:
        return found[~self.covers(found)]

    def apply(self, found: ScoredBoxes) -> ScoredBoxes:
        """A model's boxes without the rejected ones, and with the confirmed ones as they were."""
        return ScoredBoxes.join([self.confirmed, self.unjudged(found)])

    def over(self, earlier: "BoxVerdicts") -> "BoxVerdicts":
        """These verdicts, and the `earlier` ones on other boxes."""
        return BoxVerdicts(
            ScoredBoxes.join([self.confirmed, self.unjudged(earlier.confirmed)]),
            ScoredBoxes.join([self.rejected, self.unjudged(earlier.rejected)]),
        )

    def flipped(self, width: float) -> "BoxVerdicts":
        """The verdicts on the horizontally flipped image, which is `width` wide."""
        return BoxVerdicts(self.confirmed.flipped(width), self.rejected.flipped(width))
