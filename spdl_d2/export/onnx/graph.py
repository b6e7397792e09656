"""All of detection as one module of tensor operations, which can be traced for any image size."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...modeling.inputs import InputBatch, far_corner
from ...modeling.meta_arch import SpdlDetector
from ...modeling.postprocessing import Detections
from .grid import grid_proposals


class GraphOutputs(NamedTuple):
    """The file's outputs, and then those that only its check reads."""

    boxes: Tensor  # (D, 4) xyxy, in the image's pixels.
    scores: Tensor
    labels: Tensor
    pixels: Tensor  # (1, 3, H, W) uint8: the backbone's input.
    all_boxes: Tensor  # The detections before the thresholds.
    all_scores: Tensor
    all_labels: Tensor


PUBLIC_OUTPUTS = GraphOutputs._fields[:3]


class DetectionGraph(nn.Module):
    """From an (H, W, 3) uint8 RGB image to its detections.

    Args:
        model: in float32, on the CPU.
        thresholds: each class's lowest score.
    """

    thresholds: Tensor
    grid: Tensor | None

    def __init__(self, model: SpdlDetector, thresholds: Sequence[float]) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("thresholds", torch.tensor(list(thresholds), dtype=torch.float32))
        self.register_buffer("grid", grid_proposals() if model.needs_proposals else None)

    def detect(self, pixels: Tensor, resized: Tensor) -> Detections:
        """The detections before the thresholds, in the pixels of the (3, H, W) image.

        Args:
            resized: the same image as the backbone's input, (1, 3, H, W).
        """
        size = resized.shape[2], resized.shape[3]
        input_corner = far_corner(size)
        image_corner = far_corner((pixels.shape[1], pixels.shape[2]))
        proposals = None if self.grid is None else (self.grid * input_corner)[None]
        batch = InputBatch(self.model.embed(resized), size, [lambda: pixels], proposals)
        (found,) = self.model.detect(batch)
        boxes = found.boxes.clamp(min=0) * (image_corner / input_corner)
        return found._replace(boxes=torch.minimum(boxes, image_corner))

    def forward(self, image: Tensor) -> GraphOutputs:
        pixels = self.model.resize.in_channel_order(image)
        resized = self.model.resize.resample(pixels, self.model.resize.size_for(pixels))[None]
        boxes, scores, labels = self.detect(pixels, resized)
        kept = (scores >= self.thresholds[labels]).nonzero()[:, 0]
        return GraphOutputs(boxes[kept], scores[kept], labels[kept], resized, boxes, scores, labels)
