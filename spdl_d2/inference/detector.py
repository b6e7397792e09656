"""A finished run's detector, from its folder alone."""

import logging
import os
from dataclasses import dataclass, field

import numpy as np
from detectron2.modeling import build_model
from detectron2.structures import Instances

from ..errors import SpdlError
from ..modeling.meta_arch import SpdlDetector
from ..modeling.stock import as_detector
from ..proposals.selective_search import WORKING_SIDE
from ..readers.images import displayed_size, read_image
from ..runs.folder import ModelFolder
from ..runs.run import Place, open_model
from ..runs.small import open_small

logger = logging.getLogger(__name__)
_CROWDS_NAMED = 10  # More warnings than this would bury the rest of the output.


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
    _crowded: set[str] = field(default_factory=set)  # Whose crowds it has spoken of already.

    def detect_file(self, path: str | os.PathLike[str], title: str = "") -> Instances:
        """`title` is what a warning calls the image, if not by its path."""
        name = os.fspath(path)
        width, height = displayed_size(name)
        side = max(WORKING_SIDE, self.model.resize.decode_side(width, height))
        rgb = read_image(name, side, self.model.resize.white_level)
        return self.detect_array(rgb, (width, height), title or name)

    def detect_array(
        self, rgb: np.ndarray, size: tuple[int, int] | None = None, name: str = "An image"
    ) -> Instances:
        """The detections in an (H, W, 3) RGB image, best first and on the CPU.

        Args:
            size: the width and height that the boxes refer to, if `rgb` is a reduced copy.
            name: what a warning calls the image.
        """
        width, height = size or (rgb.shape[1], rgb.shape[0])
        image = {"image": self.model.resize.in_channel_order(rgb), "width": width, "height": height}
        found = self.model.inference([image])[0]["instances"].to("cpu")
        if self._may_lack_objects(found):
            self._warn_of_crowd(name, len(found))
        return found

    def _warn_of_crowd(self, name: str, limit: int) -> None:
        if name in self._crowded or len(self._crowded) >= _CROWDS_NAMED:
            return
        self._crowded.add(name)
        is_last = len(self._crowded) == _CROWDS_NAMED
        logger.warning(
            f"{name} reached the limit of {limit} objects, and may show more. Raise it with "
            "--max-objects, or max_objects in Python."
            + (" Further images that reach it are not named." if is_last else "")
        )

    def _may_lack_objects(self, found: Instances) -> bool:
        """Whether the limit may have cut off detections that pass their class's threshold."""
        is_full = len(found) >= self.model.postprocessing.limit
        return is_full and float(found.scores[-1]) >= min(self.thresholds, default=0)


def load_detector(
    run: Place | ModelFolder,
    device: str | None = None,
    precision: str | None = None,
    max_objects: int | None = None,
    small: bool = False,
) -> Detector:
    """
    Args:
        run: as for `open_model`.
        device: by default a GPU, if there is one.
        precision: instead of the run's SPDL.PRECISION.
        max_objects: the most detections in one image, instead of the run's own limit.
        small: whether to load the model's small detector instead.
    """
    if max_objects is not None and max_objects < 1:
        raise SpdlError(f"--max-objects is {max_objects}; it must be at least 1.")
    teacher = open_model(run)
    folder = open_small(teacher) if small else teacher
    cfg = folder.detector_config()
    cfg.MODEL.DEVICE = device or cfg.MODEL.DEVICE
    cfg.SPDL.PRECISION = precision or cfg.SPDL.PRECISION
    cfg.TEST.DETECTIONS_PER_IMAGE = max_objects or cfg.TEST.DETECTIONS_PER_IMAGE
    model = as_detector(cfg, build_model(cfg), len(teacher.classes())).eval()
    model.restore(folder.weights(), folder.path, whole=not cfg.SPDL.BACKBONE.WEIGHTS)
    return Detector(model, teacher.classes(), folder.thresholds())
