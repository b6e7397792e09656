"""All of detection as one module of tensor operations, which can be traced for any image size."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...modeling.inputs import InputResize
from ...modeling.meta_arch import SpdlDetector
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


def smooth_resize_op(graph: Any, images: Any, shape: Any) -> Any:
    """The ONNX node that resizes as Pillow's bicubic filter does, to a whole (N, C, H, W) shape."""
    omitted = graph.op("prim::Constant")
    omitted.setType(torch._C.OptionalType.ofTensor())
    options = {"mode_s": "cubic", "antialias_i": 1, "cubic_coeff_a_f": -0.5, "exclude_outside_i": 1}
    return graph.op("Resize", images, omitted, omitted, shape, **options)


class _SmoothResize(torch.autograd.Function):
    """Resizes uint8 pixels. They stay uint8, so a large photo never becomes floats."""

    @staticmethod
    def forward(context: Any, pixels: Tensor, shape: Tensor) -> Tensor:
        return F.interpolate(pixels, shape[2:].tolist(), mode="bicubic", antialias=True)

    symbolic = staticmethod(smooth_resize_op)


def input_size(resize: InputResize, image_size: Tensor) -> Tensor:
    """`InputResize.input_size` as tensor operations, from and to a height and a width."""
    sides = image_size.double()  # As Python computes, so that halves are rounded alike.
    if resize.patches:
        patches = torch.tensor(resize.patches, dtype=torch.float64)
        scale = resize.unit * (patches / sides[1] / sides[0]).sqrt()
        most_cells = resize.patches
    else:
        limits = torch.tensor([resize.short_side, resize.long_side], dtype=torch.float64)
        scale = (limits / torch.stack([sides.min(), sides.max()])).min()
        most_cells = resize.long_side
    cells = (sides * scale / resize.unit).round().clamp(1, most_cells)
    return cells.long() * resize.unit


def _far_corner(size: Tensor) -> Tensor:
    """From a height and a width, what turns xyxy fractions into pixels."""
    return torch.stack([size[1], size[0], size[1], size[0]]).float()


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

    def forward(self, image: Tensor) -> GraphOutputs:
        image_size = torch._shape_as_tensor(image)[:2]
        size = input_size(self.model.resize, image_size)
        shape = torch.cat([torch.tensor([1, 3]), size])
        pixels = _SmoothResize.apply(image.permute(2, 0, 1)[None], shape)
        if self.model.resize.bgr:
            pixels = pixels.flip(1)

        input_corner, image_corner = _far_corner(size), _far_corner(image_size)
        proposals = None if self.grid is None else (self.grid * input_corner)[None]
        features = self.model.embed(pixels.float())
        traced_size: Any = size[0], size[1]  # Plain numbers would be fixed in the file.
        boxes, scores, labels = self.model.detect(features, proposals, traced_size)[0]
        boxes = torch.minimum(boxes.clamp(min=0) * (image_corner / input_corner), image_corner)

        kept = (scores >= self.thresholds[labels]).nonzero()[:, 0]
        return GraphOutputs(boxes[kept], scores[kept], labels[kept], pixels, boxes, scores, labels)
