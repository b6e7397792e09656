"""A two-stage detector on one feature map: a dense head proposes, and a region head refines."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..box_ops import gather_rows
from .crops import choose_aims, random_crops
from .dense import DenseHead, cell_centers
from .dense_loss import DenseTargets, dense_loss
from .regions import RegionRefiner, apply_deltas, region_loss, sample_rois

# That a crop is placed on an object. In a large map it would often miss a small one, and it would
# never hold a large one whole.
_AIMED_ODDS = 0.7
_REGION_SCORE_SHARE = 0.8  # The region head's exponent in the geometric mean of the two scores.
_REGION_BOX_SHARE = 0.65  # The heads err differently, so a mean of their boxes beats either.


class TwoStageHead(nn.Module):
    """Detects objects in a feature map without precomputed proposals.

    Args:
        in_channels: the channels of the feature map.
        num_classes: K, without a background class.
        channels: the dense head's width.
        region_channels, region_width: the region head's values in a bin, and its layers' width.
        crop_size: the side in cells of the crops that it trains on.
        zooms: the least and the most by which a map is enlarged for such a crop.
        num_proposals: how many of the dense head's boxes the region head sees in detection,
            at least.
        crowd_score: a cell with a higher score is always a proposal, however many there are.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        *,
        channels: int = 128,
        region_channels: int = 48,
        region_width: int = 256,
        crop_size: int = 20,
        zooms: tuple[float, float] = (0.55, 1.2),
        num_proposals: int = 150,
        crowd_score: float = 0.1,
    ) -> None:
        super().__init__()
        self.dense = DenseHead(in_channels, num_classes, channels)
        self.regions = RegionRefiner(in_channels, num_classes, region_channels, region_width)
        self.num_classes = num_classes
        self.crop_size, self.zooms, self.num_proposals = crop_size, zooms, num_proposals
        self.crowd_score = crowd_score

    def losses(
        self, features: Sequence[Tensor], targets: DenseTargets, dtype: torch.dtype = torch.float32
    ) -> dict[str, Tensor]:
        """Both stages' losses on one random crop of each image, drawn from torch's generator.

        Args:
            features: N maps, (C, H, W) each, of any sizes.
            targets: their boxes, in the cells of the whole maps, on the CPU.
            dtype: of the crops.
        """
        aims = choose_aims(targets, _AIMED_ODDS)
        crops = random_crops(features, self.crop_size, self.zooms, dtype, aims)
        targets = crops.apply_targets(targets).to(crops.features.device)
        logits, boxes = self.dense(crops.features)
        rois = sample_rois(logits, boxes, targets, self.crop_size)
        region_logits, deltas = self.regions(crops.features, rois)
        return {
            **dense_loss(logits, boxes, cell_centers(crops.features), targets),
            **region_loss(region_logits, deltas, rois, targets),
        }

    def refine(self, features: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """The region head alone, on (N, R, 4) boxes in cells: (N, R, K) scores and new boxes."""
        logits, deltas = self.regions(features, boxes)
        return logits.softmax(2)[..., :-1], apply_deltas(deltas, boxes)

    def _propose(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The (N, R) best cells, and which of them count: an image may need fewer than R."""
        best_logits = logits.amax(2)
        likely = (best_logits.sigmoid() > self.crowd_score).sum(1, keepdim=True)
        # Whole multiples, since a CPU compiles and keeps a kernel for every shape of matrix.
        counts = (likely // self.num_proposals + 1) * self.num_proposals
        cells = best_logits.argsort(dim=1, descending=True)[:, : counts.max()]
        return cells, torch.arange(cells.shape[1], device=cells.device) < counts

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """
        Args:
            features: (N, C, H, W).

        Returns:
            (N, R, K) scores from 0 to 1; (N, R, 4) xyxy boxes in cells, which still need clipping
            and NMS; and the dense head's (N, R, 4) proposals that they were refined from.
        """
        logits, boxes = self.dense(features)
        best_cells, is_proposed = self._propose(logits)
        limits = (cell_centers(features)[-1] + 0.5).repeat(2)
        proposals = torch.minimum(gather_rows(boxes, best_cells).clamp(min=0), limits)
        region_scores, refined = self.refine(features, proposals)
        dense_scores = gather_rows(logits, best_cells).sigmoid() * is_proposed[..., None]
        scores = dense_scores ** (1 - _REGION_SCORE_SHARE) * region_scores**_REGION_SCORE_SHARE
        return scores, proposals + _REGION_BOX_SHARE * (refined - proposals), proposals
