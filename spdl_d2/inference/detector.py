"""A finished run's detector, from its folder alone."""

import os
from dataclasses import dataclass

import numpy as np
import torch
from detectron2.modeling import build_model
from detectron2.structures import Instances

from ..modeling.meta_arch import SpdlDetector, to_instances
from ..modeling.weights import read_model_state
from ..proposals.selective_search import WORKING_SIDE, selective_search
from ..readers.images import displayed_size, read_image
from ..runs.folder import FINAL_MODEL, RunFolder


@dataclass(frozen=True)
class Detector:
    """
    Attributes:
        classes: the names that `pred_classes` refers to.
        thresholds: each class's default lowest score. The methods here do not apply them.
    """

    model: SpdlDetector
    classes: list[str]
    thresholds: list[float]

    def detect_file(self, path: str | os.PathLike[str]) -> Instances:
        width, height = displayed_size(os.fspath(path))
        side = max(WORKING_SIDE, self.model.resize.decode_side(width, height))
        return self.detect_array(read_image(os.fspath(path), side), (width, height))

    @torch.no_grad()
    def detect_array(self, rgb: np.ndarray, size: tuple[int, int] | None = None) -> Instances:
        """The detections in an (H, W, 3) RGB image, best first and on the CPU.

        Args:
            size: the width and height that the boxes refer to, if `rgb` is a reduced copy.
        """
        model = self.model
        width, height = size or (rgb.shape[1], rgb.shape[0])
        input_width, input_height = model.resize.input_size(width, height)
        proposals = None
        if model.needs_proposals:
            to_input = np.array([input_width / width, input_height / height] * 2, np.float32)
            boxes = selective_search(rgb, width, height)[: model.top_k] * to_input
            proposals = torch.from_numpy(boxes)[None].to(model.device)
        features = model.embed(model.resize.pixels(rgb, (input_width, input_height))[None])
        (found,) = model.detect(features, proposals, (input_height, input_width), [lambda: rgb])
        return to_instances(found, (input_height, input_width), (height, width)).to("cpu")


def load_detector(
    run: str | os.PathLike[str], device: str | None = None, precision: str | None = None
) -> Detector:
    """
    Args:
        device: by default a GPU, if there is one.
        precision: instead of the run's SPDL.PRECISION.
    """
    folder = RunFolder(os.fspath(run))
    if not (folder.has("classes.json") and folder.has(FINAL_MODEL)):
        folder.require_finished()
    cfg, classes = folder.config(), folder.read("classes.json")
    folder.apply_resolved_settings(cfg)
    cfg.SPDL.BACKBONE.WEIGHTS = ""  # The final model holds the backbone too.
    cfg.MODEL.DEVICE = device or cfg.MODEL.DEVICE
    cfg.SPDL.PRECISION = precision or cfg.SPDL.PRECISION
    if cfg.MODEL.META_ARCHITECTURE == "SpdlDisc":  # Only its prediction net is stored.
        cfg.MODEL.META_ARCHITECTURE = "SpdlFastRCNN"
    model, path = build_model(cfg).eval(), folder.path / FINAL_MODEL
    model.restore(read_model_state(path), path, whole=True)
    return Detector(model, classes["names"], classes["thresholds"])
