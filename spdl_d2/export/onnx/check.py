"""Running an ONNX model beside the detector that it was made from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnxruntime
import torch

from ...readers.images import resize
from ...structures.boxes import ScoredBoxes, iou_xyxy
from .graph import PUBLIC_OUTPUTS, DetectionGraph, GraphOutputs


class Tolerance(NamedTuple):
    """When two sets of detections count as the same.

    Attributes:
        iou: the least overlap of a detection and its twin.
        score: the most by which their scores may differ.
        share: of the detections, by score, that must have a twin. It is below 1 because rounding
            can turn a near tie in NMS the other way.
    """

    iou: float
    score: float
    share: float


FLOAT32 = Tolerance(iou=0.95, score=0.01, share=0.9)
# In a static file only the best candidates vote, which moves the faint boxes of a crowd a little.
STATIC = FLOAT32._replace(iou=0.7)
# For weights of 8 or 16 bits. This catches a broken file, not a worse one.
ROUNDED = Tolerance(iou=0.35, score=0.2, share=0.6)
_GREY_LEVELS = 3  # ONNX Runtime and Pillow round differently as they resize.
_ERRORS_ONLY = 3  # ONNX Runtime's level of logging.


class Mismatch(Exception):
    """The ONNX model does not compute what the detector does."""


def open_session(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _without_padding(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> ScoredBoxes:
    return ScoredBoxes(boxes, labels, scores)[scores > 0]


def detect(session: onnxruntime.InferenceSession, rgb: np.ndarray) -> ScoredBoxes:
    return _without_padding(*session.run(list(PUBLIC_OUTPUTS), {"image": rgb}))


def made_up_images() -> list[np.ndarray]:
    """Coloured blobs, at shapes other than the traced one: a size that was traced in would show."""
    random = np.random.default_rng(0)
    blobs = random.integers(256, size=(6, 6, 3), dtype=np.uint8)
    return [resize(blobs, width, height) for width, height in ((61, 173), (1203, 517))]


def agreement(
    pairs: Sequence[tuple[ScoredBoxes, ScoredBoxes]], iou: float, score: float = 1.0
) -> float:
    """The share of all detections, weighted by score, that have a twin on their pair's other side.

    A twin has the same class, overlaps by `iou` or more, and differs by at most `score`.
    """
    twinned = total = 0.0
    for first, second in pairs:
        twins = iou_xyxy(first.boxes, second.boxes) >= iou
        twins &= first.classes[:, None] == second.classes
        twins &= np.abs(first.scores[:, None] - second.scores) <= score
        twinned += first.scores[twins.any(axis=1)].sum() + second.scores[twins.any(axis=0)].sum()
        total += first.scores.sum() + second.scores.sum()
    return float(twinned / total) if total else 1.0


@torch.no_grad()
def _detect_in_torch(graph: DetectionGraph, resized: np.ndarray, rgb: np.ndarray) -> ScoredBoxes:
    """The detector's own path from the backbone's input, with plain numbers for sizes."""
    found = graph.detect(graph.model.resize.in_channel_order(rgb), torch.from_numpy(resized))
    return ScoredBoxes(found.boxes.numpy(), found.classes.numpy(), found.scores.numpy())


def check(
    content: bytes, graph: DetectionGraph, images: Sequence[np.ndarray], tolerance: Tolerance
) -> None:
    """Raise `Mismatch` unless the model with all of `GraphOutputs` does what the detector does.

    Resizing and detection are compared one after the other, and before the thresholds. So a
    detector that is unsure of everything is still checked, and never fails for a grey level.
    """
    session, pairs = open_session(content), []
    for rgb in images:
        got = dict(zip(GraphOutputs._fields, session.run(None, {"image": rgb}), strict=True))
        pixels = graph.model.resize.pixels(rgb).numpy()[None]
        if got["pixels"].shape != pixels.shape:
            raise Mismatch(f"it resizes {rgb.shape} to {got['pixels'].shape}, not {pixels.shape}")
        if np.abs(got["pixels"].astype(int) - pixels).max() > _GREY_LEVELS:
            raise Mismatch("its resized images differ")
        found = _without_padding(got["all_boxes"], got["all_scores"], got["all_labels"])
        kept = found[found.scores >= graph.thresholds.numpy()[found.classes]]
        if not np.array_equal(kept.boxes, got["boxes"][got["scores"] > 0]):
            raise Mismatch("it does not apply the thresholds")
        pairs.append((found, _detect_in_torch(graph, got["pixels"], rgb)))
    share = agreement(pairs, tolerance.iou, tolerance.score)
    if not share >= tolerance.share:
        raise Mismatch(f"only {share:.0%} of its detections are the run's")
