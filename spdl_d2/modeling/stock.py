"""Any Detectron2 detector, such as Faster R-CNN or RetinaNet, behind the plugin's interface."""

from dataclasses import replace
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import META_ARCH_REGISTRY, Backbone
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

from ..errors import SpdlError
from .inputs import Features, InputBatch, InputResize, Size
from .meta_arch import SpdlDetector
from .postprocessing import Detections, Postprocessing, RegionScores
from .weights import load_exactly

_PIXELS = "pixels"


class _Pixels(Backbone):
    """Passes the image on, since a stock detector runs its own backbone."""

    def forward(self, images: Tensor) -> Features:
        return {_PIXELS: images}

    def output_shape(self) -> dict[str, ShapeSpec]:
        return {_PIXELS: ShapeSpec(channels=3, stride=1)}


class StockDetector(SpdlDetector):
    """Mines and detects with a `network` of which it knows only Detectron2's inputs and outputs.

    The trainer steps the network itself, so this has no losses.

    Args:
        cfg: its INPUT keys size the images, as they do for Detectron2's own mapper.
        num_classes: K, without the background.
    """

    is_stock = True

    def __init__(self, cfg: CfgNode, network: nn.Module, num_classes: int) -> None:
        super().__init__(
            backbone=_Pixels(),
            strides={_PIXELS: 1},
            frozen=False,
            dtype=torch.float32,
            resize=replace(InputResize.from_config(cfg, unit=1), patches=0),
            pixel_mean=[0.0] * 3,
            pixel_std=[1.0] * 3,
            postprocessing=Postprocessing.from_config(cfg),
            top_k=cfg.DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST,
        )
        # Each of Detectron2's heads notes its number of classes, whichever key gave it.
        counts = {getattr(part, "num_classes", None) for part in network.modules()}
        if counts - {None, num_classes}:
            raise SpdlError(
                "Set MODEL.ROI_HEADS.NUM_CLASSES, or a RetinaNet's MODEL.RETINANET.NUM_CLASSES, "
                f"to {num_classes}."
            )
        self.network, self.num_classes = network, num_classes
        self.needs_proposals = cfg.MODEL.LOAD_PROPOSALS
        self.to(cfg.MODEL.DEVICE).train(network.training)

    def detect(self, batch: InputBatch) -> list[Detections]:
        if torch.jit.is_tracing():
            raise SpdlError("Only the plugin's own detectors can be exported. Use Detectron2's.")
        inputs: list[dict[str, Any]] = [{"image": x} for x in batch.features[_PIXELS]]
        if batch.proposals is not None:
            for image, padded in zip(inputs, map(Boxes, batch.proposals), strict=True):
                image["proposals"] = Instances(batch.size, proposal_boxes=padded[padded.nonempty()])
        found = (output["instances"] for output in self.network(inputs))
        return [Detections(x.pred_boxes.tensor, x.scores, x.pred_classes) for x in found]

    def find_regions(self, batch: InputBatch, *, testing: bool = False) -> list[RegionScores]:
        """Each detection as a region that scores for its own class alone.

        An empty box with no score comes first. It is the top box of a class that was not found.
        """
        regions = []
        for found in self.detect(batch):
            scores = F.one_hot(found.classes, self.num_classes) * found.scores[:, None]
            scores, boxes = (F.pad(x, (0, 0, 1, 0))[None] for x in (scores, found.boxes))
            regions.append(RegionScores(scores, boxes[:, :, None], boxes))
        return regions

    def score_boxes(self, features: Features, boxes: Tensor, size: Size) -> RegionScores:
        raise SpdlError("A stock detector scores only its own boxes, so `rescore` cannot be used.")

    def make_room_for(self, objects: int) -> None:
        """The network keeps the limit of its config."""

    def resolved_settings(self) -> dict[str, Any]:
        return {"SPDL.WHITE_LEVEL": self.resize.white_level}

    def trained_state(self) -> dict[str, Tensor]:
        return self.network.state_dict()

    @staticmethod
    def detector_state(state: dict[str, Tensor]) -> dict[str, Tensor]:
        return state

    def restore(self, state: dict[str, Tensor], source: object, *, whole: bool = False) -> None:
        load_exactly(self.network, state, str(source))


def detector_class(cfg: CfgNode) -> type[SpdlDetector]:
    """The class that says what MODEL.META_ARCHITECTURE can do, before a model is built."""
    kind = dict(META_ARCH_REGISTRY).get(cfg.MODEL.META_ARCHITECTURE, SpdlDetector)
    return kind if isinstance(kind, type) and issubclass(kind, SpdlDetector) else StockDetector


def as_detector(cfg: CfgNode, model: nn.Module, num_classes: int) -> SpdlDetector:
    """A trainer's model, of whatever kind, as the engine and `predict` use it."""
    model = model.module if isinstance(model, DistributedDataParallel) else model
    return model if isinstance(model, SpdlDetector) else StockDetector(cfg, model, num_classes)
