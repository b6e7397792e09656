"""What all of the plugin's detectors share: the backbone, their inputs, and detection."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.modeling import Backbone, build_backbone
from detectron2.modeling.postprocessing import detector_postprocess
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn

from ..errors import SpdlError
from ..proposals.generator import search_pixels
from ..readers.images import read_image
from ..structures.records import ImageRecord
from .backbones.freezing import freeze_lower_blocks
from .backbones.tiling import embed_in_tiles, tiles_per_side
from .box_ops import pad_rows
from .edges import EdgeRefiner
from .familiarity import Familiarity, box_looks
from .inputs import Features, InputBatch, InputResize, Size, stack_features
from .postprocessing import Detections, Postprocessing, RegionScores
from .precision import compute_dtype
from .weights import load_exactly, weights_digest

Input = dict[str, Any]  # One image, as a mapper gives it.

_NEEDED_PARTS = ("backbone.", "head.")
_DETECTOR_PARTS = (*_NEEDED_PARTS, "edges.", "familiarity.")
_USUAL_LIMIT = 100  # Detectron2's TEST.DETECTIONS_PER_IMAGE. A lower one is somebody's wish.
_LIMIT_PER_OBJECT = 3  # New images may be more crowded, and not every detection is an object.


def input_size_of(image: Input) -> Size:
    if "image" in image:
        return image["image"].shape[1], image["image"].shape[2]
    return image["input_size"] if "input_size" in image else image["proposals"].image_size


def to_instances(found: Detections, input_size: Size, image_size: Size) -> Instances:
    """Detections in the input's pixels as `Instances` in the image's."""
    if not found.boxes.isfinite().all():
        raise FloatingPointError("the network's outputs are not finite")
    instances = Instances(
        input_size, pred_boxes=Boxes(found.boxes), pred_classes=found.classes, scores=found.scores
    )
    return detector_postprocess(instances, *image_size)


class SpdlDetector(nn.Module):
    """A backbone, and a `head` that a subclass adds.

    It takes Detectron2's usual inputs. "features", a frozen backbone's maps, may replace "image".
    A subclass implements `losses`, `score_boxes` and `score_regions`. Testing, predicting and the
    ONNX graph all detect through `detect`, and mining through its first step, `find_regions`.

    Args:
        strides: the backbone's features that the head and the seeding read, with their strides.
        frozen: whether the backbone stays as it is, so that its features can be cached.
        dtype: what the networks compute in.
        resize: how images are resized for it.
        top_k: how many proposals it makes for an input that has none.
        tile_patches: the backbone sees inputs of more patches than this in tiles; 0 is never.

    Attributes:
        edges: its edge refiner, if it has one. It then implements `edge_inputs` too.
        familiarity: what lowers the scores of boxes that are unlike all that it trained on.
        handed: the classes that look different in a mirror, if it `heeds_handedness`.
    """

    # What it can do. The engine asks these, and never which class a detector is of.
    method = "SelfPaced"  # The name, in `METHOD_REGISTRY`, of the method that trains it.
    needs_proposals = True  # False for a detector that makes its own.
    is_stock = False  # True for one that cannot seed or ignore boxes, and has its own solver.
    heeds_handedness = False  # True for one that does without mirrored views for `handed` classes.
    retrains_briefly = False  # True for one that learns a few corrections in a few steps.
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(
        self,
        *,
        backbone: Backbone,
        strides: dict[str, int],
        frozen: bool,
        dtype: torch.dtype,
        resize: InputResize,
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        postprocessing: Postprocessing,
        top_k: int,
        tile_patches: int = 0,
    ) -> None:
        super().__init__()
        self.backbone, self.strides, self.frozen, self.dtype = backbone, strides, frozen, dtype
        self.resize, self.postprocessing, self.top_k = resize, postprocessing, top_k
        self.tile_patches, self._configured_limit = tile_patches, postprocessing.limit
        self.edges: EdgeRefiner | None = None
        self.familiarity: Familiarity | None = None
        self.handed: list[int] = []
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean).view(3, 1, 1), False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std).view(3, 1, 1), False)
        # Taken before rounding, so that a run's identity is the same on every machine.
        self.pretrained_digest = weights_digest(backbone)
        if frozen:
            backbone.requires_grad_(False).eval().to(dtype)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        dtype = compute_dtype(cfg.SPDL.PRECISION, cfg.MODEL.DEVICE)
        if cfg.MODEL.DEVICE.startswith("cuda"):
            # cuDNN's attention compiles a kernel for each sequence length, and we have hundreds.
            torch.backends.cuda.enable_cudnn_sdp(False)
        backbone = build_backbone(cfg)
        if cfg.SPDL.BACKBONE.TRAINED_BLOCKS and not cfg.SPDL.BACKBONE.FROZEN:
            freeze_lower_blocks(backbone, cfg.SPDL.BACKBONE.TRAINED_BLOCKS)
        shapes = backbone.output_shape()
        if not set(cfg.MODEL.ROI_HEADS.IN_FEATURES) <= set(shapes):
            raise SpdlError(f"MODEL.ROI_HEADS.IN_FEATURES must be among {list(shapes)}.")
        strides = {name: shapes[name].stride for name in cfg.MODEL.ROI_HEADS.IN_FEATURES}
        unit = math.lcm(backbone.size_divisibility or 1, *strides.values())
        return {
            "backbone": backbone,
            "strides": strides,
            "frozen": cfg.SPDL.BACKBONE.FROZEN,
            "dtype": dtype,
            "resize": InputResize.from_config(cfg, unit),
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "postprocessing": Postprocessing.from_config(cfg),
            "top_k": cfg.DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST,
            "tile_patches": cfg.SPDL.TILES.PATCHES,
        }

    # What a subclass implements.

    def losses(self, batched_inputs: list[Input]) -> dict[str, Tensor]:
        raise NotImplementedError

    def score_boxes(self, features: Features, boxes: Tensor, size: Size) -> RegionScores:
        """Score and regress any boxes.

        Args:
            features: (N, C, H, W), of N inputs that all have this `size`.
            boxes: (N, R, 4) xyxy in the inputs' pixels, padded with empty boxes.
        """
        raise NotImplementedError

    def score_regions(
        self, features: Features, proposals: Tensor | None, size: Size, *, testing: bool = False
    ) -> RegionScores:
        """`score_boxes` on the given proposals, or on its own. `testing` adds augmentation."""
        raise NotImplementedError

    def edge_inputs(self, image: InputBatch) -> tuple[Tensor, Tensor]:
        """What `edges` reads of a batch of one: RGB pixels, and (C, H, W) features."""
        raise NotImplementedError

    # From images to detections.

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    @property
    def tiles_per_side(self) -> int:
        return tiles_per_side(self.resize.patches, self.tile_patches)

    @property
    def zooms(self) -> int:
        """In how many windows of an image it looks at small objects again; see `zoom_in`."""
        return 0

    def make_room_for(self, objects: int) -> None:
        """Fit the limit of detections to a set that has up to so many objects in one image."""
        if self._configured_limit >= _USUAL_LIMIT:
            limit = max(self._configured_limit, _LIMIT_PER_OBJECT * objects)
            self.postprocessing = replace(self.postprocessing, limit=limit)

    def remember_scores(self) -> None:
        """Called when a phase ends, for a detector that is held to what it scored by then."""

    def input_size(self, record: ImageRecord) -> Size:
        width, height = self.resize.input_size(record.width, record.height)
        return height, width

    def autocast(self, enabled: bool = True) -> torch.autocast:
        mixed = enabled and self.dtype != torch.float32
        return torch.autocast(self.device.type, torch.bfloat16, mixed)

    def normalize(self, pixels: Tensor) -> Tensor:
        images = (pixels.to(self.device).float() - self.pixel_mean) / self.pixel_std
        return images.to(self.dtype) if self.frozen else images

    def embed(self, pixels: Tensor) -> Features:
        """The (N, C, H, W) features that the head reads, for (N, 3, H, W) pixels."""
        with self.autocast(not self.frozen):
            images, tiles = self.normalize(pixels), self.tiles_per_side
            if tiles > 1:
                return embed_in_tiles(self.backbone, images, tiles, self.resize.unit, self.strides)
            features = self.backbone(images)
        return {name: features[name] for name in self.strides}

    def input_features(self, batched_inputs: Sequence[Input]) -> list[Features]:
        """Each input's (C, H, W) features. Only images of one size share a pass of the backbone,
        so that none is padded for another's sake."""
        features: dict[int, Features] = {}
        by_size = defaultdict(list)
        for index, image in enumerate(batched_inputs):
            if "image" in image:
                by_size[input_size_of(image)].append(index)
            else:
                cached = image["features"].items()
                features[index] = {name: x.to(self.device, self.dtype) for name, x in cached}
        for indices in by_size.values():
            pixels = [batched_inputs[index]["image"] for index in indices]
            padded = ImageList.from_tensors(pixels, self.backbone.size_divisibility)
            batch = self.embed(padded.tensor)
            for row, index in enumerate(indices):
                features[index] = {name: maps[row] for name, maps in batch.items()}
        return [features[index] for index in range(len(batched_inputs))]

    def find_regions(self, batch: InputBatch, *, testing: bool = False) -> list[RegionScores]:
        """Each image's scored regions before NMS, as a batch of one."""
        scored = self.score_regions(batch.features, batch.proposals, batch.size, testing=testing)
        return scored.by_image()

    def looks(self, image: InputBatch, boxes: Tensor) -> Tensor:
        """(R, C): what `familiarity` compares of (R, 4) boxes in a batch of one."""
        level, stride = next(iter(self.strides.items()))
        return box_looks(image.features[level], boxes / stride)

    def familiar_scores(self, image: InputBatch, regions: RegionScores) -> Tensor:
        """The (R, K) scores of a batch of one, lowered for what is foreign."""
        if self.familiarity is None:
            return regions.scores[0]
        return regions.scores[0] * self.familiarity(self.looks(image, regions.boxes[0, :, 0]))

    def refine_boxes(self, image: InputBatch, found: Detections) -> Detections:
        """A subclass's last word on the detections of one image, which is a batch of one."""
        return found

    def detect(self, batch: InputBatch) -> list[Detections]:
        """Each image's detections. All of this is traced for export, so it keeps to tensors."""
        found = []
        for row, own in enumerate(self.find_regions(batch, testing=True)):
            image = batch.only(row)
            kept = self.postprocessing(self.familiar_scores(image, own), own.boxes[0])
            found.append(self.refine_boxes(image, kept))
        return found

    # Detectron2's inputs and outputs.

    def _pixels_of(self, image: Input) -> Tensor:
        """An input's pixels as `InputBatch` has them; from its file, if it brings only features."""
        if "image" not in image:
            rgb = read_image(image["file_name"], white_level=self.resize.white_level)
            return self.resize.in_channel_order(rgb)
        pixels = image["image"].cpu()
        return pixels.round().clamp(0, 255).byte() if pixels.is_floating_point() else pixels

    def _complete(self, image: Input) -> Input:
        """An input as `DefaultPredictor` gives it, at our size and with proposals."""
        if "proposals" in image or "image" not in image:
            return image
        pixels = self._pixels_of(image)
        image = {"height": pixels.shape[1], "width": pixels.shape[2], **image}
        width, height = self.resize.input_size(image["width"], image["height"])
        image["image"] = self.resize.resample(pixels, (height, width))
        if self.needs_proposals:
            boxes = search_pixels(pixels, width, height, bgr=self.resize.bgr)[: self.top_k]
            image["proposals"] = Instances((height, width), proposal_boxes=Boxes(boxes))
        return image

    @torch.no_grad()
    def inference(self, batched_inputs: list[Input]) -> list[dict[str, Instances]]:
        inputs = [self._complete(image) for image in batched_inputs]
        features, results = self.input_features(inputs), {}
        for size in set(map(input_size_of, inputs)):
            indices = [index for index, image in enumerate(inputs) if input_size_of(image) == size]
            proposals = None
            if self.needs_proposals:
                boxes = [inputs[index]["proposals"].proposal_boxes.tensor for index in indices]
                proposals = pad_rows(boxes).to(self.device)
            batch = InputBatch(
                stack_features([features[index] for index in indices]),
                size,
                [cache(partial(self._pixels_of, batched_inputs[index])) for index in indices],
                proposals,
            )
            for index, found in zip(indices, self.detect(batch), strict=True):
                image = inputs[index]
                image_size = image.get("height", size[0]), image.get("width", size[1])
                results[index] = {"instances": to_instances(found, size, image_size)}
        return [results[index] for index in range(len(inputs))]

    def forward(self, batched_inputs: list[Input]) -> dict[str, Tensor] | list[dict[str, Any]]:
        return self.losses(batched_inputs) if self.training else self.inference(batched_inputs)

    def train(self, mode: bool = True) -> "SpdlDetector":
        super().train(mode)
        self.backbone.train(mode and not self.frozen)
        return self

    # Storing and restoring.

    def resolved_settings(self) -> dict[str, Any]:
        """Config values that were only found while building or preparing it. A run stores them."""
        settings = {
            "SPDL.BACKBONE.ARCHITECTURE": getattr(self.backbone, "architecture", ""),
            "SPDL.PATCHES": self.resize.patches,
            "SPDL.WHITE_LEVEL": self.resize.white_level,
            "TEST.DETECTIONS_PER_IMAGE": self.postprocessing.limit,
        }
        # With 0, `DefaultPredictor` leaves the resizing to the model.
        return settings | ({"INPUT.MIN_SIZE_TEST": 0} if self.resize.patches else {})

    def trained_state(self) -> dict[str, Tensor]:
        """The state without a frozen backbone, which would be most of each checkpoint."""
        return {
            key: tensor
            for key, tensor in self.state_dict().items()
            if not (self.frozen and key.startswith("backbone."))
        }

    @staticmethod
    def detector_state(state: dict[str, Tensor]) -> dict[str, Tensor]:
        """Of a state, the part that detection needs."""
        return {key: x for key, x in state.items() if key.startswith(_DETECTOR_PARTS)}

    def restore(self, state: dict[str, Tensor], source: object, *, whole: bool = False) -> None:
        """Load a stored state, which must hold the head; with `whole`, the backbone too."""
        own = self.state_dict() if whole else self.trained_state()
        needed = {key for key in own if key.startswith(_NEEDED_PARTS)}
        optional = {key: x for key, x in self.state_dict().items() if key not in needed}
        given = {k: x for k, x in state.items() if k in optional or k.startswith(_NEEDED_PARTS)}
        load_exactly(self, optional | given, str(source))
