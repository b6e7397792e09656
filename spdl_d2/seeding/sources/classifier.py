"""The paper's classification network, h^P or h^I, on the detector's own layers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...modeling.fast_rcnn.heads import SpdlPretrainedHead
from ...modeling.meta_arch import Features, SpdlDetector
from ...structures.records import ImageRecord


class ClassificationNet(nn.Module):
    """Training it trains the detector's backbone and upper layers: that is how W_CN starts W0.

    With `multi_label` it is h^P, with a present and an absent output for each class and a softmax
    over each pair. Otherwise it is h^I, with one softmax over the classes.
    """

    def __init__(self, *, detector: SpdlDetector, classes: int, multi_label: bool) -> None:
        super().__init__()
        self.detector, self.multi_label = detector, multi_label
        self.level = list(detector.strides)[-1]
        width = detector.backbone.output_shape()[self.level].channels
        if isinstance(detector.head, SpdlPretrainedHead):
            width = detector.head.width
        self.output = nn.Linear(
            width, 2 * classes if multi_label else classes, device=detector.device
        )
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, *batches: Features) -> Tensor:
        """(N, outputs) logits for all (C, H, W) maps of some batches, which may differ in size."""
        head, maps = self.detector.head, [x[self.level] for x in batches]
        with self.detector.autocast():
            if isinstance(head, SpdlPretrainedHead):
                grid = head.pooler.output_size
                vectors = head.top(torch.cat([F.adaptive_max_pool2d(x, grid) for x in maps]))
            else:
                vectors = torch.cat([x.mean((2, 3)) for x in maps])
        return self.output(vectors.float())

    def of_regions(self, maps: Features, boxes: np.ndarray) -> Tensor:
        """(R, outputs) logits for (R, 4) xyxy boxes, in the input's pixels, on (C, H, W) maps."""
        head, rois = self.detector.head, self.output.bias.new_tensor(boxes[None])
        assert isinstance(head, SpdlPretrainedHead)
        with self.detector.autocast():
            vectors = head.describe(head.prepare_padded([maps]), rois)
        return self.output(vectors.float())

    def log_probabilities(self, logits: Tensor) -> Tensor:
        """(N, C): log h(x, y)."""
        if self.multi_label:
            return logits.unflatten(1, (-1, 2)).log_softmax(2)[..., 0]
        return logits.log_softmax(1)

    def loss(self, logits: Tensor, records: Sequence[ImageRecord]) -> Tensor:
        present = torch.zeros_like(self.log_probabilities(logits))
        absent = torch.ones_like(present)
        for row, record in enumerate(records):
            present[row, list(record.tags)] = 1
            absent[row, [*record.tags, *record.unknown]] = 0
        if self.multi_label:
            pairs = logits.unflatten(1, (-1, 2)).log_softmax(2)
            return -(pairs * torch.stack([present, absent], dim=2)).sum((1, 2)).mean()
        return F.cross_entropy(logits, present / present.sum(1, keepdim=True).clamp(min=1))
