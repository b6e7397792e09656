"""The peers of the benchmarks, and how commands and functions are timed."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

import torch
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone

from spdl_d2 import SpdlError
from spdl_d2.config_files import load_config
from spdl_d2.modeling.inputs import InputResize
from spdl_d2.modeling.precision import compute_dtype
from spdl_d2.structures.records import ImageRecord

_PATCH = 14
_TIMED_IMAGES = 24
STOCK_FAST_RCNN = [
    *("MODEL.META_ARCHITECTURE", "GeneralizedRCNN", "MODEL.BACKBONE.NAME", "StockDinoV2"),
    *("MODEL.PROPOSAL_GENERATOR.NAME", "PrecomputedProposals"),
    *("MODEL.ROI_HEADS.NAME", "StandardROIHeads", "MODEL.ROI_BOX_HEAD.NAME", "FastRCNNConvFCHead"),
    *("MODEL.ROI_BOX_HEAD.NUM_FC", 2, "MODEL.ROI_BOX_HEAD.FC_DIM", 1024),
    *("MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION", 7, "MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.05),
]


@BACKBONE_REGISTRY.register()
class StockDinoV2(Backbone):
    """The frozen `transformers` model. Detectron2's pooler needs the stride to be 16, not 14."""

    def __init__(self, cfg: Any, input_shape: ShapeSpec) -> None:
        from transformers import Dinov2Model

        super().__init__()
        self.net = Dinov2Model.from_pretrained(cfg.SPDL.BACKBONE.WEIGHTS).requires_grad_(False)

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        tokens = self.net(images).last_hidden_state[:, 1:].mT
        return {"tokens": tokens.unflatten(2, (images.shape[2] // _PATCH, -1))}

    def output_shape(self) -> dict[str, ShapeSpec]:
        return {"tokens": ShapeSpec(channels=self.net.config.hidden_size, stride=16)}


def seconds_each(function: Callable[[Any], Any], items: Sequence[Any]) -> float:
    """The mean time of a call, after one call to warm up."""
    function(items[0])
    began = time.perf_counter()
    for item in items:
        function(item)
    return (time.perf_counter() - began) / len(items)


class BareBackbone:
    """The floor: DINOv2-small in `transformers`, at 600 patches, in our precision, on the CPU."""

    def __init__(self, records: Sequence[ImageRecord]) -> None:
        cfg = load_config("sp_voc07")
        self._net, resize = StockDinoV2(cfg, ShapeSpec()), InputResize.from_config(cfg, _PATCH)
        self._images = [resize.read(record)[None] / 255 for record in records[:_TIMED_IMAGES]]
        self._is_mixed = compute_dtype("auto", "cpu") == torch.bfloat16

    def seconds(self) -> float:
        """For one image."""
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, self._is_mixed):
            return seconds_each(self._net, self._images)


def yolo26n(folder: Path) -> bytes:
    """Its network at 640 as an ONNX file, with random weights. Nothing is fetched or reported."""
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder))
    try:
        from ultralytics import YOLO
    except ImportError as error:
        raise SpdlError("The peer is missing: `pip install --no-deps ultralytics`.") from error
    with chdir(folder):
        file = YOLO("yolo26n.yaml").export(format="onnx", imgsz=640, simplify=False, device="cpu")
        return Path(file).read_bytes()


class Cost(NamedTuple):
    seconds: float
    peak_gb: float


def cost_of(child: subprocess.Popen[Any], began: float) -> tuple[int, Cost]:
    """Wait for its end. Returns its status, and its cost since `time.perf_counter` was `began`."""
    _, status, usage = os.wait4(child.pid, 0)
    return status, Cost(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9)


def run_python(*arguments: Any, **environment: str) -> Cost:
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    child = subprocess.Popen(command, env=os.environ | environment, stdout=sys.stderr)
    status, cost = cost_of(child, began)
    if status:
        raise SpdlError(f"{' '.join(command)} failed.")
    return cost
