"""A detector that makes its own proposals: a dense first stage, and a region head behind it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from torch import Tensor
from torch.nn import functional as F

from ...errors import SpdlError
from ..backbones.dinov2 import MIXED_LAYERS
from ..box_ops import areas, flip_boxes
from ..familiarity import Familiarity
from ..inputs import Features, InputBatch, Size, far_corner, resize_pixels
from ..meta_arch import Input, SpdlDetector
from ..postprocessing import Detections, RegionScores
from ..pretrained import load_refiner
from .dense_loss import DenseTargets
from .head import TwoStageHead
from .zooming import WINDOW_PATCHES, Zoom

_SECOND_VIEW_TENTHS = 14  # Detection also looks at the features flipped, and enlarged to this.
# In cells. The smaller a box is against this, the less likely it fits, and the lower its score.
_EDGE_UNCERTAINTY = 1.0
# A set may have no negatives at all. Plain images then teach that an image can show nothing.
_PLAIN_GREYS = (0, 64, 128, 192, 255)
_PLAIN_IMAGE_ODDS = 0.2  # That one joins a training step.
_LEAST_REFINED_SCORE = 0.1  # Refining the many boxes below this would cost time for nothing.


@META_ARCH_REGISTRY.register()
class SpdlTwoStage(SpdlDetector):
    """
    Args:
        head: both stages.
        level: the name of the one feature map that they read.
        tagged_background_weight: how much it counts as background of a tagged class that a place
            lies outside that class's boxes. Model-labelled boxes miss some objects.
        zooms: in how many windows of an image it looks at small objects again.
        piece_penalty: see `Zoom`.
        edge_passes: how often the edge refiner moves each box; 0 does without it.
        handed: the classes that look different in a mirror.
        common: the arguments of `SpdlDetector`.
    """

    needs_proposals = False
    heeds_handedness = True
    retrains_briefly = True

    @configurable
    def __init__(
        self,
        *,
        head: TwoStageHead,
        level: str,
        tagged_background_weight: float,
        zooms: int = 0,
        piece_penalty: float = 0.0,
        edge_passes: int = 0,
        handed: Sequence[int] = (),
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.head, self.tagged_background_weight = head, tagged_background_weight
        self._zooms, self._piece_penalty, self.handed = zooms, piece_penalty, list(handed)
        self._level, self._stride = level, self.strides[level]
        self._plain_features: dict[int, Tensor] = {}
        first_map = self.backbone.output_shape()[next(iter(self.strides))]
        self.familiarity = Familiarity(first_map.channels)
        self._edge_passes = edge_passes
        if edge_passes:
            unchanged = self.frozen and level == MIXED_LAYERS
            channels = self.backbone.output_shape()[level].channels
            self.edges = load_refiner(channels, self.pretrained_digest if unchanged else "")

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        common, options = super().from_config(cfg), cfg.SPDL.DENSE
        if len(common["strides"]) != 1:
            raise SpdlError(
                "SpdlTwoStage reads one feature map. Name one in MODEL.ROI_HEADS.IN_FEATURES, or "
                "use the config 'selfpaced', whose Fast R-CNN reads several."
            )
        (level,), shapes = common["strides"], common["backbone"].output_shape()
        if options.MIX_LAYERS and MIXED_LAYERS in shapes:
            level = MIXED_LAYERS
            common["strides"][level] = shapes[level].stride  # Seeding still reads the first map.
        head = TwoStageHead(
            shapes[level].channels,
            cfg.MODEL.ROI_HEADS.NUM_CLASSES,
            channels=options.CHANNELS,
            region_channels=cfg.MODEL.ROI_BOX_HEAD.CONV_DIM,
            region_width=cfg.MODEL.ROI_BOX_HEAD.FC_DIM,
            crop_size=min(options.CROP_SIZE, math.isqrt(cfg.SPDL.PATCHES) or options.CROP_SIZE),
            num_proposals=options.PROPOSALS,
            crowd_score=options.CROWD_SCORE,
        )
        return common | {
            "head": head,
            "level": level,
            "tagged_background_weight": options.TAGGED_BACKGROUND_WEIGHT,
            "zooms": options.ZOOMS,
            "piece_penalty": options.PIECE_PENALTY,
            "edge_passes": cfg.SPDL.EDGES.PASSES,
            "handed": cfg.SPDL.OBJECTS.HANDED,
        }

    @property
    def zooms(self) -> int:
        return 0 if self.tiles_per_side > 1 else self._zooms  # Tiles show the detail already.

    @torch.no_grad()
    def _plain_image(self, like: Input) -> Input:
        """A negative of one random grey."""
        grey = _PLAIN_GREYS[int(torch.randint(len(_PLAIN_GREYS), ()))]
        if not (self.frozen and grey in self._plain_features):
            width, height = self.resize.input_size(1, 1)
            pixels = torch.full((1, 3, height, width), grey, dtype=torch.uint8)
            self._plain_features[grey] = self.embed(pixels)[self._level][0]
        features = {self._level: self._plain_features[grey]}
        return {"features": features, "instances": like["instances"][:0]}

    def losses(self, batched_inputs: list[Input]) -> dict[str, Tensor]:
        if torch.rand(()) < _PLAIN_IMAGE_ODDS:
            batched_inputs = [*batched_inputs, self._plain_image(batched_inputs[0])]
        maps = [x[self._level] for x in self.input_features(batched_inputs)]
        # The head is so small that on an accelerator, casting would cost more than it saves.
        on_cpu = self.device.type == "cpu"
        with self.autocast(on_cpu):
            dtype = self.dtype if on_cpu else torch.float32
            targets = DenseTargets.from_inputs(
                batched_inputs, self._stride, self.head.num_classes, self.tagged_background_weight
            )
            return self.head.losses(maps, targets, dtype)

    def score_boxes(self, features: Features, boxes: Tensor, size: Size) -> RegionScores:
        with self.autocast():
            scores, refined = self.head.refine(features[self._level], boxes / self._stride)
        scores = scores * (areas(boxes) > 0)[..., None]
        return RegionScores(scores, refined[:, :, None] * self._stride, boxes).clipped(size)

    def _score_view(self, maps: Tensor, size: Size) -> list[Tensor]:
        """The scores, boxes and proposals of maps of any scale, in the input's pixels."""
        with self.autocast():
            scores, boxes, proposals = self.head(maps)
        to_pixels = (far_corner(size) / far_corner((maps.shape[2], maps.shape[3]))).to(boxes.device)
        return [scores, boxes * to_pixels, proposals * to_pixels]

    def score_regions(
        self, features: Features, proposals: Tensor | None, size: Size, *, testing: bool = False
    ) -> RegionScores:
        """Mining gains from the second view as much as testing does, so both get it."""
        if proposals is not None:
            return self.score_boxes(features, proposals, size)
        maps = features[self._level]
        second_size = [(side * _SECOND_VIEW_TENTHS + 9) // 10 for side in maps.shape[2:]]
        resized = F.interpolate(maps if self.handed else maps.flip(3), second_size, mode="bilinear")
        first, second = self._score_view(maps, size), self._score_view(resized, size)
        if not self.handed:
            second[1:] = [flip_boxes(boxes, size[1]) for boxes in second[1:]]
        scores, boxes, own = (torch.cat(pair, dim=1) for pair in zip(first, second, strict=True))
        sides = areas(boxes).clamp(min=0).sqrt()[..., None] / self._stride
        scores = scores * sides / (sides + _EDGE_UNCERTAINTY)
        return RegionScores(scores, boxes[:, :, None], own).clipped(size)

    def _score_window(self, pixels: Tensor) -> tuple[RegionScores, Size]:
        size = replace(self.resize, patches=WINDOW_PATCHES).size_for(pixels)
        return self.score_regions(self.embed(resize_pixels(pixels, size)[None]), None, size), size

    def find_regions(self, batch: InputBatch, *, testing: bool = False) -> list[RegionScores]:
        found = super().find_regions(batch, testing=testing)
        if not self.zooms:
            return found
        zoom = Zoom(
            self._score_window, self.postprocessing, self._stride, self.zooms, self._piece_penalty
        )
        return [
            zoom(own, batch.size, read) for own, read in zip(found, batch.read_pixels, strict=True)
        ]

    def edge_inputs(self, image: InputBatch) -> tuple[Tensor, Tensor]:
        pixels = resize_pixels(image.read_pixels[0](), image.size).to(self.device)
        return pixels.flip(0) if self.resize.bgr else pixels, image.features[self._level][0]

    def refine_boxes(self, image: InputBatch, found: Detections) -> Detections:
        if self.edges is None:
            return found
        rows = (found.scores > _LEAST_REFINED_SCORE).nonzero()[:, 0]
        if not torch.jit.is_tracing() and not len(rows):
            return found
        corner = far_corner(image.size).to(self.device)
        moved = self.edges(*self.edge_inputs(image), found.boxes[rows] / corner, self._edge_passes)
        return found._replace(boxes=found.boxes.index_put((rows,), moved * corner))

    def resolved_settings(self) -> dict[str, Any]:
        return super().resolved_settings() | {"SPDL.OBJECTS.HANDED": self.handed}

    def train(self, mode: bool = True) -> "SpdlTwoStage":
        super().train(mode)
        if self.edges is not None:
            self.edges.eval()
        return self
