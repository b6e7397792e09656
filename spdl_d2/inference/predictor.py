"""Detection on new images, from a run folder alone."""

import os
from typing import Any, overload

import numpy as np
import torch
from detectron2.structures import Instances
from PIL import Image

from ..errors import SpdlError
from ..readers.images import read_image, to_rgb, upright
from ..runs.folder import ModelFolder
from ..runs.run import open_model
from ..structures.boxes import ScoredBoxes
from ..utils.passes import stream_network
from .detector import load_detector
from .draw import draw_boxes

ImageLike = str | os.PathLike[str] | np.ndarray | Image.Image


def _as_rgb(image: ImageLike, white_level: float) -> np.ndarray:
    """(H, W, 3) uint8 pixels in RGB order, as a viewer would display them."""
    if isinstance(image, str | os.PathLike):
        return read_image(os.fspath(image), white_level=white_level)
    if isinstance(image, Image.Image):
        if not image.width or not image.height:
            raise SpdlError(f"The image is empty: its size is {image.size}.")
        return to_rgb(upright(image), white_level)
    if not isinstance(image, np.ndarray):
        raise SpdlError(f"Expected a path, an array or a PIL image, not {type(image).__name__}.")
    is_grey = image.ndim == 2 or image.shape[2:] == (1,)
    if is_grey and image.size and image.dtype in (np.uint8, np.uint16):
        return to_rgb(Image.fromarray(image.reshape(image.shape[:2])), white_level)
    if image.shape[2:] != (3,) or image.dtype != np.uint8 or not image.size:
        raise SpdlError(
            f"Expected an (H, W, 3) or (H, W) uint8 array, not {image.dtype} {image.shape}."
        )
    return np.ascontiguousarray(image[..., ::-1])


class Predictor:
    """`Predictor(run)(image)` gives Detectron2 `Instances`, best first.

    Args:
        run: a finished run's folder.
        model: the number of one of its models. By default the current one.
        small: whether to use that model's small detector, which `export_onnx` trains.
        min_score: the lowest score to keep. By default each class has its own threshold.
        device: such as "cpu" or "cuda:1". By default a GPU, if there is one.
        max_objects: the most detections in one image. By default the run's own limit.

    Attributes:
        classes: the names that `pred_classes` refers to.
        thresholds: each class's own lowest score, whatever `min_score` is.
        model_number: which of the run's models it is.
        white_level: the value that is white in images of more than 8 bits; 0 if it saw none.
    """

    def __init__(
        self,
        run: str | os.PathLike[str] | ModelFolder,
        *,
        model: int | None = None,
        small: bool = False,
        min_score: float | None = None,
        device: str | None = None,
        max_objects: int | None = None,
    ) -> None:
        folder = open_model(run, model)
        self._detector = load_detector(folder, device, max_objects=max_objects, small=small)
        self.model_number = folder.number
        self.device = self._detector.model.device
        self.white_level = self._detector.model.resize.white_level
        self.classes: list[str] = self._detector.classes
        self.thresholds: list[float] = self._detector.thresholds
        floors = self.thresholds if min_score is None else [min_score] * len(self.classes)
        self._floors = torch.tensor(floors, dtype=torch.float64)

    @overload
    def __call__(self, image: ImageLike) -> Instances: ...

    @overload
    def __call__(self, image: list[Any] | tuple[Any, ...]) -> list[Instances]: ...

    def __call__(self, image: Any) -> Instances | list[Instances]:
        """Detect the objects in one image, or in each of a list.

        Args:
            image: a path, a PIL image, an (H, W) grey array, or an (H, W, 3) uint8 array in BGR
                order, as Detectron2 and OpenCV have them. A list is spread over all cores.

        Returns:
            `pred_boxes` in the displayed image's pixels, `scores` and `pred_classes`, on the CPU.
        """
        if isinstance(image, list | tuple):
            return list(stream_network(self._detect_one, image, self.device))
        return self._detect_one(image)

    def rows(self, found: Instances) -> list[dict[str, Any]]:
        """A plain dictionary for each detection, ready for JSON or a data frame.

        Its keys are "class" (the name), "score", "xmin", "ymin", "xmax" and "ymax".
        """
        boxes = ScoredBoxes.from_instances(found)
        return [
            {"class": self.classes[label], "score": score}
            | dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
            for label, score, box in zip(
                boxes.classes.tolist(), boxes.scores.tolist(), boxes.boxes.tolist(), strict=True
            )
        ]

    def draw(self, image: ImageLike, found: Instances) -> Image.Image:
        """A copy of `image`, with its detections `found` drawn on it."""
        return draw_boxes(
            _as_rgb(image, self.white_level), ScoredBoxes.from_instances(found), self.classes
        )

    def _detect_one(self, image: ImageLike) -> Instances:
        if isinstance(image, str | os.PathLike):
            found = self._detector.detect_file(image)
        else:
            found = self._detector.detect_array(_as_rgb(image, self.white_level))
        return found[found.scores >= self._floors[found.pred_classes]]
