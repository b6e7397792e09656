"""Detection on new images, from a run folder alone."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
import torch
from detectron2.structures import Instances
from PIL import Image

from ..errors import SpdlError
from ..readers.images import UnreadableImage, read_image, to_rgb, upright
from ..runs.folder import ModelFolder
from ..runs.run import open_model
from ..structures.boxes import ScoredBoxes
from ..utils.passes import stream_network
from .detector import load_detector
from .draw import TRACK_ID, draw_boxes
from .false_alarms import asked_min_score
from .tracking import Tracker

if TYPE_CHECKING:
    import supervision

ImageLike = str | os.PathLike[str] | bytes | np.ndarray | Image.Image
_Result = TypeVar("_Result")
_USUAL_FPS = 25.0


def _as_file(content: bytes, read: Callable[[str], _Result]) -> _Result:
    """So bytes are read exactly as their file would be, by whichever decoder."""
    with tempfile.TemporaryDirectory(prefix="spdl-") as folder:
        (path := Path(folder, "image")).write_bytes(content)
        try:
            return read(str(path))
        except UnreadableImage as error:
            raise UnreadableImage("in these bytes", error.reason) from error


def _as_rgb(image: ImageLike, white_level: float) -> np.ndarray:
    """(H, W, 3) uint8 pixels in RGB order, as a viewer would display them."""
    if isinstance(image, str | os.PathLike):
        return read_image(os.fspath(image), white_level=white_level)
    if isinstance(image, bytes | bytearray):
        return _as_file(image, partial(read_image, white_level=white_level))
    if isinstance(image, Image.Image):
        if not image.width or not image.height:
            raise SpdlError(f"The image is empty: its size is {image.size}.")
        return to_rgb(upright(image), white_level)
    if not isinstance(image, np.ndarray):
        kind = type(image).__name__
        raise SpdlError(f"Expected a path, bytes, an array or a PIL image, not {kind}.")
    is_grey = image.ndim == 2 or image.shape[2:] == (1,)
    if is_grey and image.size and image.dtype in (np.uint8, np.uint16):
        return to_rgb(Image.fromarray(image.reshape(image.shape[:2])), white_level)
    if image.shape[2:] not in ((3,), (4,)) or image.dtype != np.uint8 or not image.size:
        raise SpdlError(
            f"Expected an (H, W, 3 or 4) or (H, W) uint8 array, not {image.dtype} {image.shape}."
        )
    if image[..., 3:].any():  # Screen grabs have a fourth channel of zeros, which is no alpha.
        return to_rgb(Image.fromarray(image[..., [2, 1, 0, 3]]))
    return np.ascontiguousarray(image[..., 2::-1])


def reached_limit(found: Instances) -> bool:
    """Whether the limit of objects may have cut a `Predictor`'s result short."""
    return getattr(found, "_at_limit", False)


class Predictor:
    """`Predictor(run)(image)` gives Detectron2 `Instances`, best first.

    Args:
        run: a finished run's folder.
        model: the number of one of its models. By default the current one.
        small: whether to use that model's small detector, which `export_onnx` trains.
        min_score: the lowest score to keep. By default each class has its own threshold.
        max_false_alarms: in place of `min_score`, the share of negatives that may get a box.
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
        max_false_alarms: float | None = None,
        device: str | None = None,
        max_objects: int | None = None,
    ) -> None:
        folder = open_model(run, model)
        min_score = asked_min_score(folder, small, min_score, max_false_alarms)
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
            image: a path, an image file's bytes, a PIL image, an (H, W) grey array, or an
                (H, W, 3 or 4) uint8 array in BGR or BGRA order, as Detectron2 and OpenCV have
                them. A list is spread over all cores.

        Returns:
            `pred_boxes` in the displayed image's pixels, `scores` and `pred_classes`, on the CPU.
        """
        if isinstance(image, list | tuple):
            return list(stream_network(self._detect_one, image, self.device))
        return self._detect_one(image)

    def track(self, frames: Iterable[ImageLike], fps: float = _USUAL_FPS) -> Iterator[Instances]:
        """Each frame's detections, with `track_ids` that follow the objects and count from 1.

        Args:
            frames: one sequence. None is read before the one before it has been yielded.
            fps: how many of them make a second, which says when an object is lost.
        """
        if not fps > 0:
            raise SpdlError(f"fps is {fps}; it must be above 0.")
        tracker = Tracker()
        for number, frame in enumerate(frames):
            found = self._detect_one(frame)
            ids = tracker(ScoredBoxes.from_instances(found), number / fps)
            found.track_ids = torch.from_numpy(ids)
            yield found

    def to_supervision(self, found: Instances) -> "supervision.Detections":
        """As supervision's `Detections`, with the classes' names and any tracks' ids."""
        import supervision  # Only those who call this need it.

        detections = supervision.Detections.from_detectron2({"instances": found})
        detections["class_name"] = np.array(self.classes)[detections.class_id]
        if found.has("track_ids"):
            detections.tracker_id = found.track_ids.numpy()
        return detections

    def rows(self, found: Instances) -> list[dict[str, Any]]:
        """A plain dictionary for each detection, ready for JSON or a data frame.

        Its keys are "class" (the name), "score", "xmin", "ymin", "xmax" and "ymax", and after
        `track` also "track_id".
        """
        boxes = ScoredBoxes.from_instances(found)
        rows = [
            {"class": self.classes[label], "score": score}
            | dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
            for label, score, box in zip(
                boxes.classes.tolist(), boxes.scores.tolist(), boxes.boxes.tolist(), strict=True
            )
        ]
        if found.has("track_ids"):
            for row, track in zip(rows, found.track_ids.tolist(), strict=True):
                row[TRACK_ID] = track
        return rows

    def draw(self, image: ImageLike, found: Instances) -> Image.Image:
        """A copy of `image`, with its detections `found` drawn on it."""
        boxes = ScoredBoxes.from_instances(found)
        if found.has("track_ids"):
            boxes = replace(boxes, extras={TRACK_ID: found.track_ids.numpy()})
        return draw_boxes(_as_rgb(image, self.white_level), boxes, self.classes)

    def _detect_one(self, image: ImageLike) -> Instances:
        if isinstance(image, str | os.PathLike):
            found = self._detector.detect_file(image)
        elif isinstance(image, bytes | bytearray):
            found = _as_file(image, partial(self._detector.detect_file, title="An image"))
        else:
            found = self._detector.detect_array(_as_rgb(image, self.white_level))
        kept = found[found.scores >= self._floors[found.pred_classes]]
        is_full = len(found) >= self._detector.model.postprocessing.limit
        kept._at_limit = bool(is_full and found.scores[-1] >= self._floors.min())
        return kept
