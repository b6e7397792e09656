"""An image as the network sees it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from torch import Tensor

from ..boxes import NO_BOXES, ScoredBoxes, flip_xyxy
from .images import read_image, resize
from .records import ImageRecord


@dataclass(frozen=True)
class Framing:
    """How images are resized: to about `patches` cells of `unit` pixels, else by their sides.

    Sides are whole multiples of `unit`. With no padding, a mirrored map fits mirrored boxes.
    """

    unit: int
    patches: int
    short_side: int
    long_side: int
    bgr: bool

    def frame(self, width: int, height: int) -> tuple[int, int]:
        if self.patches:
            scale = self.unit * (self.patches / width / height) ** 0.5
            longest = self.patches
        else:
            scale = min(self.short_side / min(width, height), self.long_side / max(width, height))
            longest = self.long_side
        across, down = (min(max(round(x * scale / self.unit), 1), longest) for x in (width, height))
        return across * self.unit, down * self.unit

    def pixels(self, image: np.ndarray, frame: tuple[int, int] | None = None) -> Tensor:
        """(3, H, W) uint8, in the network's channel order, from an RGB image."""
        frame = frame or self.frame(image.shape[1], image.shape[0])
        pixels = torch.from_numpy(resize(image, *frame)).permute(2, 0, 1)
        return pixels.flip(0) if self.bgr else pixels

    def read(self, record: ImageRecord) -> Tensor:
        frame = self.frame(record.width, record.height)
        return self.pixels(read_image(record.file_name, 2 * min(frame)), frame)


@dataclass(frozen=True)
class View:
    """Pixels or a frozen backbone's maps, with boxes as fractions of the width and height."""

    planes: dict[str, Tensor]  # (C, H, W) each: {"image": pixels}, or the maps by name.
    frame: tuple[int, int]  # The width and height at which the backbone sees the image.
    proposals: np.ndarray
    targets: ScoredBoxes = NO_BOXES

    def mirrored(self) -> "View":
        return replace(
            self,
            planes={name: plane.flip(-1) for name, plane in self.planes.items()},
            proposals=flip_xyxy(self.proposals, 1),
            targets=self.targets.mirrored(1),
        )

    def as_input(self) -> dict[str, Any]:
        """Detectron2's usual model input, but that "features" may stand in for "image"."""
        size, scale = self.frame[::-1], torch.tensor(self.frame * 2)
        proposals = Boxes(torch.tensor(self.proposals) * scale)
        return {
            **(self.planes if "image" in self.planes else {"features": self.planes}),
            "proposals": Instances(size, proposal_boxes=proposals),
            "instances": Instances(
                size,
                gt_boxes=Boxes(torch.tensor(self.targets.boxes) * scale),
                gt_classes=torch.tensor(self.targets.classes),
                **{f"gt_{name}": torch.tensor(x) for name, x in self.targets.extras.items()},
            ),
        }
