"""`spdl export`: a run as one ONNX file."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import SpdlError
from ..export.onnx import check, tracing
from ..export.onnx.graph import DetectionGraph
from ..export.onnx.loops import close_loops
from ..inference.detector import load_detector
from ..inference.predictor import Predictor
from ..readers.images import UnreadableImage, read_image
from ..runs.folder import ModelFolder
from ..runs.run import open_model
from ..structures.boxes import ScoredBoxes
from ..utils.files import atomic_write

_SAMPLE_IMAGES = 4
_SAMPLE_SIDE = 1000  # A larger JPEG is decoded at a fraction of its size.
_SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class OnnxResult:
    """What `export_onnx` wrote.

    Attributes:
        out: the file.
        classes: the names that its `labels` refer to.
        uses_grid: whether fixed proposals stand in for the run's Selective Search.
        images: how many training images it was checked on, besides two made-up ones.
        agreement: on those, the share of its own and `predict`'s detections that both find, by
            score and at IoU 0.5. None if the training images are gone.
    """

    out: Path
    classes: list[str]
    uses_grid: bool
    images: int
    agreement: float | None


def _require_free(out: Path) -> None:
    if out.suffix.lower() != ".onnx":
        raise SpdlError(f"--out is {out}; it must end in .onnx.")
    if out.is_dir():
        raise SpdlError(f"Cannot write {out}: it is a folder. Give --out a file.")
    if out.exists() and not tracing.is_our_file(out):
        raise SpdlError(f"{out} exists, and is not an export of spdl_d2. Choose another --out.")


def _sample_images(run: ModelFolder, images: Path | None, white_level: float) -> list[np.ndarray]:
    """A few of the training images that are still there, from all over the set."""
    records = run.records(images) if run.has_records() else []
    sample = []
    for record in records[:: max(1, len(records) // _SAMPLE_IMAGES)][:_SAMPLE_IMAGES]:
        with suppress(UnreadableImage):
            sample.append(read_image(record.file_name, _SAMPLE_SIDE, white_level))
    return sample


def _checked_content(
    graph: DetectionGraph, classes: Sequence[str], sample: list[np.ndarray], int8: bool
) -> bytes:
    images = [*sample, *check.made_up_images()]
    traced = tracing.trace(graph)
    model = close_loops(traced)
    check.check(model.SerializeToString(), graph, images, check.FLOAT32)
    if int8:
        model = close_loops(tracing.quantize(traced))
        check.check(model.SerializeToString(), graph, images, check.INT8)
    return tracing.finish(model, graph, classes)


def export_onnx(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: int | None = None,
    min_score: float | None = None,
    max_objects: int | None = None,
    int8: bool = False,
    images: str | os.PathLike[str] | None = None,
) -> OnnxResult:
    """Write a run's detector as one ONNX file, after checking that file against the run.

    Its input `image` is (H, W, 3) uint8 RGB, of any size. Its outputs are `boxes` (N, 4), xyxy in
    that image's pixels, `scores` and `labels`. Its metadata `names` is a JSON list of the classes.

    Args:
        run: a finished run's folder.
        out: the file to write, ending in `.onnx`.
        model: the number of one of its models. By default the current one.
        min_score: the lowest score to keep. By default each class has its own threshold.
        max_objects: the most detections in one image. By default the run's own limit.
        int8: whether to store and run the backbone's linear layers in 8-bit integers.
        images: the folder that holds the training images now, if they have moved.
    """
    out, run_folder = Path(out), open_model(run, model)
    _require_free(out)
    detector = load_detector(run_folder, "cpu", precision="float32", max_objects=max_objects)
    classes = list(detector.classes)
    thresholds = detector.thresholds if min_score is None else [min_score] * len(classes)
    graph = DetectionGraph(detector.model, thresholds)
    moved = None if images is None else Path(images)
    sample = _sample_images(run_folder, moved, detector.model.resize.white_level)
    try:
        content = _checked_content(graph, classes, sample, int8)
    except check.Mismatch as error:
        raise SpdlError(
            f"The ONNX form of {run_folder.path} failed its check: {error}. Nothing was written."
        ) from error
    except Exception as error:  # A user's own backbone can fail anywhere in torch or the runtime.
        cause = str(error).strip().partition("\n")[0]
        raise SpdlError(f"The model of {run_folder.path} has no ONNX form: {cause}") from error

    session = check.open_session(content)
    predictor = Predictor(run_folder, min_score=min_score, max_objects=max_objects)
    pairs = [
        (check.detect(session, rgb), ScoredBoxes.from_instances(predictor(rgb[..., ::-1])))
        for rgb in sample
    ]
    agreement = check.agreement(pairs, _SAME_OBJECT_IOU) if sample else None
    with atomic_write(out) as file:
        file.write(content)
    return OnnxResult(out, classes, graph.grid is not None, len(sample), agreement)
