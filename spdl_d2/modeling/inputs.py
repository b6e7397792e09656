"""From a record to the pixels that the backbone sees, and a batch on its way to detections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from ..errors import SpdlError
from ..readers.images import read_image
from ..structures.records import ImageRecord
from ..utils.files import file_digest

Features = dict[str, Tensor]  # By name: (C, H, W) for one image, (N, C, H, W) for a batch.
# Height and width, as in Detectron2. While tracing they are tensors, and must stay so: a plain
# number would be fixed in the exported graph.
Size = tuple[int, int]
ReadPixels = Callable[[], Tensor]

_USUAL_SHORT_SIDE = 800  # Detectron2's default. It stands in for 0, which means "do not resize".


def read_record(
    record: ImageRecord, at_least: int | None = None, white_level: float = 0
) -> np.ndarray:
    """A record's (H, W, 3) RGB image, as `read_image` gives it.

    What is computed from it gets cached under the record's digest, so the file must still have it.
    """
    rgb = read_image(record.file_name, at_least, white_level)
    if record.digest and file_digest(record.file_name) != record.digest:
        raise SpdlError(
            f"{record.file_name} was changed during the run. Put it back, or run the command "
            "again to use it as it is now."
        )
    return rgb


def crop_window(rgb: np.ndarray, window: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An xyxy window in fractions of the image, widened to whole pixels, and what it shows."""
    size = np.tile(rgb.shape[1::-1], 2)
    exact = np.minimum(window, 1) * size
    x1, y1, x2, y2 = corners = np.append(np.floor(exact[:2]), np.ceil(exact[2:])).astype(int)
    return corners / size, rgb[y1:y2, x1:x2]


def far_corner(size: Size) -> Tensor:
    """(4,) the width, height, width and height: what turns xyxy fractions into pixels."""
    height, width = (torch.as_tensor(side) for side in size)
    return torch.stack([width, height, width, height]).float()


def resize_pixels(pixels: Tensor, size: Size) -> Tensor:
    """(3, H, W) uint8 pixels on the CPU, resized as by Pillow's bicubic filter."""
    return F.interpolate(pixels[None], size, mode="bicubic", antialias=True)[0]


def stack_features(features: Sequence[Features]) -> Features:
    """Several images' features of one size as a batch, with the channels innermost in memory."""
    return {
        name: torch.stack([x[name].permute(1, 2, 0) for x in features]).permute(0, 3, 1, 2)
        for name in features[0]
    }


@dataclass(frozen=True)
class InputBatch:
    """All that a detector is given of N images, which have one input size.

    Attributes:
        features: (N, C, H, W), on the detector's device.
        size: the inputs' height and width. All boxes are in these pixels.
        read_pixels: for each image, a function that gives it as (3, H, W) uint8 on the CPU, in the
            backbone's channel order. It may have any size, and often has more detail than the
            input. Where the features come from the cache, the first call decodes the file.
        proposals: (N, R, 4) xyxy, padded with empty boxes; None for a detector that makes its own.
    """

    features: Features
    size: Size
    read_pixels: Sequence[ReadPixels]
    proposals: Tensor | None = None

    def only(self, row: int) -> "InputBatch":
        """One of the images, as a batch of one."""
        rows = slice(row, row + 1)
        features = {name: maps[rows] for name, maps in self.features.items()}
        proposals = None if self.proposals is None else self.proposals[rows]
        return InputBatch(features, self.size, self.read_pixels[rows], proposals)


@dataclass(frozen=True)
class InputResize:
    """How an image is resized for the backbone. It keeps its shape, to within one cell.

    Attributes:
        unit: both sides become whole multiples of this many pixels. With no padding, flipped
            features then fit flipped boxes.
        patches: about how many cells of `unit` pixels the input has. With 0 the next two decide.
        short_side, long_side: the shorter side's length, and the most for the longer one.
        bgr: whether the backbone wants BGR instead of RGB.
        white_level: what is white in images of more than 8 bits; see `read_image`.
    """

    unit: int
    patches: int
    short_side: int
    long_side: int
    bgr: bool
    white_level: float = field(default=0.0, repr=False)

    @staticmethod
    def from_config(cfg: CfgNode, unit: int) -> "InputResize":
        return InputResize(
            unit=unit,
            patches=cfg.SPDL.PATCHES,
            short_side=cfg.INPUT.MIN_SIZE_TEST or _USUAL_SHORT_SIDE,
            long_side=cfg.INPUT.MAX_SIZE_TEST,
            bgr=cfg.INPUT.FORMAT == "BGR",
            white_level=cfg.SPDL.WHITE_LEVEL,
        )

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height to which an image of this size is resized."""
        if self.patches:
            scale = self.unit * (self.patches / width / height) ** 0.5
            most_cells = self.patches
        else:
            scale = min(self.short_side / min(width, height), self.long_side / max(width, height))
            most_cells = self.long_side
        columns, rows = (
            min(max(round(side * scale / self.unit), 1), most_cells) for side in (width, height)
        )
        return columns * self.unit, rows * self.unit

    def size_for(self, pixels: Tensor) -> Size:
        """The input size of (3, H, W) pixels: `input_size` in operations that can be traced."""
        # Doubles, as Python computes, so that halves are rounded alike.
        sides = torch.stack([torch.as_tensor(side) for side in pixels.shape[1:]]).double()
        if self.patches:
            scale = self.unit * (sides.new_tensor(self.patches) / sides[1] / sides[0]).sqrt()
            most_cells = self.patches
        else:
            limits = sides.new_tensor([self.short_side, self.long_side])
            scale = (limits / torch.stack([sides.min(), sides.max()])).min()
            most_cells = self.long_side
        size = (sides * scale / self.unit).round().clamp(1, most_cells).long() * self.unit
        lengths: Any = size if torch.jit.is_tracing() else size.tolist()
        return lengths[0], lengths[1]

    def decode_side(self, width: int, height: int) -> int:
        """The shorter side at which to decode: twice the input's, so that resizing smooths it."""
        return 2 * min(self.input_size(width, height))

    def in_channel_order(self, rgb: np.ndarray | Tensor) -> Tensor:
        """An (H, W, 3) RGB image as (3, H, W), in the backbone's channel order."""
        if isinstance(rgb, np.ndarray):  # Torch takes no flipped or read-only arrays.
            rgb = torch.from_numpy(np.require(rgb, requirements=["C", "W"]))
        pixels = rgb.permute(2, 0, 1)
        return pixels.flip(0) if self.bgr else pixels

    def resample(self, pixels: Tensor, size: Size) -> Tensor:
        """(3, H, W) uint8 pixels at `size`, by the filter that the detector's input takes."""
        return resize_pixels(pixels, size)

    def pixels(self, rgb: np.ndarray, size: tuple[int, int] | None = None) -> Tensor:
        """(3, H, W) uint8 in the backbone's channel order, at `size` or else the input size."""
        width, height = size or self.input_size(rgb.shape[1], rgb.shape[0])
        return self.resample(self.in_channel_order(rgb), (height, width))

    def decode(self, record: ImageRecord) -> np.ndarray:
        """A record's (H, W, 3) RGB image at `decode_side`, unflipped."""
        return read_record(record, self.decode_side(record.width, record.height), self.white_level)

    def read(self, record: ImageRecord) -> Tensor:
        """`pixels` of a record's image, unflipped."""
        return self.pixels(self.decode(record), self.input_size(record.width, record.height))
