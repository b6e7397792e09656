"""Detection on new images, from a run folder alone."""

import os

import numpy as np
import torch
from detectron2.modeling import build_model
from detectron2.structures import Instances

from ..boxes import ScoredBoxes
from ..data.images import displayed_size, read_image
from ..data.views import View
from ..errors import SpdlError
from ..modeling.weights import read_model_state
from ..proposals.selective_search import WORKING_SIDE, selective_search
from .run_folder import FINAL_MODEL, RunFolder


class Predictor:
    """`Predictor(run)(image)` gives Detectron2 `Instances`, best first.

    Detections must reach `min_score`; by default, their class's threshold chosen from the tags.
    `classes` holds the names that `pred_classes` refers to.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        *,
        min_score: float | None = None,
        device: str | None = None,
    ) -> None:
        folder = RunFolder(os.fspath(run))
        if not (folder.has("classes.json") and folder.has(FINAL_MODEL)):
            folder.require_finished()
        cfg, classes = folder.config(), folder.read("classes.json")
        cfg.SPDL.BACKBONE.WEIGHTS = ""  # The final model holds the backbone too.
        cfg.MODEL.DEVICE = device or cfg.MODEL.DEVICE
        if cfg.MODEL.META_ARCHITECTURE == "SpdlDisc":
            cfg.MODEL.META_ARCHITECTURE = "SpdlFastRCNN"
        self._model = build_model(cfg).eval()
        path = folder.path / FINAL_MODEL
        self._model.restore(read_model_state(path), path, whole=True)
        self.device = self._model.device
        self._top_k = cfg.DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST
        self.classes: list[str] = classes["names"]
        thresholds = classes["thresholds"] if min_score is None else [min_score] * len(self.classes)
        self._thresholds = np.array(thresholds)

    def __call__(self, image: str | os.PathLike[str] | np.ndarray) -> Instances:
        """`image` is a path, or an (H, W, 3) uint8 array in BGR order, as Detectron2 has them."""
        if isinstance(image, np.ndarray):
            if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or not image.size:
                raise SpdlError(
                    f"Expected an (H, W, 3) uint8 array, not {image.dtype} {image.shape}."
                )
            rgb, size = (
                np.ascontiguousarray(image[..., ::-1]),
                (image.shape[1], image.shape[0]),
            )
        else:
            size = displayed_size(os.fspath(image))
            needed = max(WORKING_SIDE, 2 * min(self._model.framing.frame(*size)))
            rgb = read_image(os.fspath(image), needed)
        found = self._detect(rgb, *size)
        return found[found.scores >= self._thresholds[found.classes]].to_instances(size[1], size[0])

    @torch.no_grad()
    def _detect(self, rgb: np.ndarray, width: int, height: int) -> ScoredBoxes:
        model, frame = self._model, self._model.framing.frame(width, height)
        proposals = selective_search(rgb, width, height)[: self._top_k]
        view = View(
            {"image": model.framing.pixels(rgb, frame)},
            frame,
            proposals / np.array([width, height] * 2, np.float32),
        )
        return model.detection(model.scorer(view.as_input() | {"width": width, "height": height}))
