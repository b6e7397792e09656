"""From a record to the pixels that the backbone sees."""

from dataclasses import dataclass

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor

from ..errors import SpdlError
from ..readers.images import read_image, resize
from ..structures.records import ImageRecord
from ..utils.files import file_digest


def read_record(record: ImageRecord, at_least: int | None = None) -> np.ndarray:
    """A record's (H, W, 3) RGB image, as `read_image` gives it.

    What is computed from it gets cached under the record's digest, so the file must still have it.
    """
    rgb = read_image(record.file_name, at_least)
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


@dataclass(frozen=True)
class InputResize:
    """How an image is resized for the backbone. It keeps its shape, to within one cell.

    Attributes:
        unit: both sides become whole multiples of this many pixels. With no padding, flipped
            features then fit flipped boxes.
        patches: about how many cells of `unit` pixels the input has. With 0 the next two decide.
        short_side, long_side: the shorter side's length, and the most for the longer one.
        bgr: whether the backbone wants BGR instead of RGB.
    """

    unit: int
    patches: int
    short_side: int
    long_side: int
    bgr: bool

    @staticmethod
    def from_config(cfg: CfgNode, unit: int) -> "InputResize":
        return InputResize(
            unit=unit,
            patches=cfg.SPDL.PATCHES,
            short_side=cfg.INPUT.MIN_SIZE_TEST,
            long_side=cfg.INPUT.MAX_SIZE_TEST,
            bgr=cfg.INPUT.FORMAT == "BGR",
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

    def decode_side(self, width: int, height: int) -> int:
        """The shorter side at which to decode: twice the input's, so that resizing smooths it."""
        return 2 * min(self.input_size(width, height))

    def pixels(self, rgb: np.ndarray, size: tuple[int, int] | None = None) -> Tensor:
        """(3, H, W) uint8 in the backbone's channel order, at `size` or else the input size."""
        size = size or self.input_size(rgb.shape[1], rgb.shape[0])
        pixels = torch.from_numpy(resize(rgb, *size)).permute(2, 0, 1)
        return pixels.flip(0) if self.bgr else pixels

    def decode(self, record: ImageRecord) -> np.ndarray:
        """A record's (H, W, 3) RGB image at `decode_side`, unflipped."""
        return read_record(record, self.decode_side(record.width, record.height))

    def read(self, record: ImageRecord) -> Tensor:
        """`pixels` of a record's image, unflipped."""
        return self.pixels(self.decode(record), self.input_size(record.width, record.height))
