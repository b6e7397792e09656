"""`spdl export`: a run as one ONNX file."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..config_files import Settings
from ..datasets.registered import fixed_subset
from ..errors import SpdlError
from ..export.onnx import check, tracing
from ..export.onnx.compact import compact
from ..export.onnx.graph import DetectionGraph
from ..export.onnx.loops import close_loops
from ..export.onnx.static import StaticGraph
from ..inference.detector import load_detector
from ..inference.false_alarms import asked_min_score, check_share
from ..inference.predictor import Predictor
from ..readers.images import UnreadableImage, read_image
from ..runs.folder import ModelFolder
from ..runs.run import open_model
from ..runs.small import SmallFolder
from ..runs.unseen import read_unseen
from ..small.training import ensure_small
from ..structures.boxes import ScoredBoxes
from ..utils.files import atomic_write
from ..utils.logs import log_to

_SAMPLE_IMAGES, _MOST_COMPARED = 4, 60
_SAMPLE_SIDE = 1000  # A larger JPEG is decoded at a fraction of its size.
_SAME_OBJECT_IOU = 0.5
_LOW_AGREEMENT = 0.7


@dataclass(frozen=True)
class OnnxResult:
    """What `export_onnx` wrote.

    Attributes:
        out: the file.
        classes: the names that its `labels` refer to.
        uses_grid: whether fixed proposals stand in for the run's Selective Search.
        images: on how many training images it was compared with the run. A small detector has
            not trained on those.
        agreement: on those, the share of its own and the run's detections that both find, by
            score and at IoU 0.5. None without such images.
        size: the side of a small detector's input; None for the run's own detector.
    """

    out: Path
    classes: list[str]
    uses_grid: bool
    images: int
    agreement: float | None
    size: int | None = None

    def verdict(self) -> str:
        """The agreement in words, with a warning if it is poor."""
        if self.agreement is None:
            cause = "too few to hold some out, or gone" if self.size else "gone"
            return f"Warning: it was not compared with the run. The training images are {cause}."
        kind = "images that it did not train on" if self.size else "training images"
        words = (
            f"On {self.images} {kind}, it and the run agree on {self.agreement:.0%} of the boxes."
        )
        if self.agreement < _LOW_AGREEMENT:
            words += "\nWarning: that is little. Score it on images of your own before you use it."
        return words


def _require_free(out: Path) -> None:
    if out.suffix.lower() != ".onnx":
        raise SpdlError(f"--out is {out}; it must end in .onnx.")
    if out.is_dir():
        raise SpdlError(f"Cannot write {out}: it is a folder. Give --out a file.")
    if out.exists() and not tracing.is_our_file(out):
        raise SpdlError(f"{out} exists, and is not an export of spdl_d2. Choose another --out.")


def _sample_images(
    run: ModelFolder, small: SmallFolder | None, images: Path | None, white_level: float
) -> list[np.ndarray]:
    """Of the training images that are still there: those that `small` never saw, or else a few."""
    records = run.records(images) if run.has_records() else []
    if small:
        unseen = set(read_unseen(small).names)
        records = fixed_subset([x for x in records if x.name in unseen], _MOST_COMPARED)
    else:
        records = records[:: max(1, len(records) // _SAMPLE_IMAGES)][:_SAMPLE_IMAGES]
    sample = []
    for record in records:
        with suppress(UnreadableImage):
            sample.append(read_image(record.file_name, _SAMPLE_SIDE, white_level))
    return sample


def _checked_content(
    graph: DetectionGraph,
    classes: Sequence[str],
    sample: list[np.ndarray],
    int8: bool,
    side: int | None,
) -> bytes:
    """`side` is that of a small detector's input."""
    images = [*sample[:_SAMPLE_IMAGES], *check.made_up_images()]
    traced = tracing.trace(graph)
    model = close_loops(traced)
    exact = check.STATIC if isinstance(graph, StaticGraph) else check.FLOAT32
    check.check(model.SerializeToString(), graph, images, exact)
    if int8 or side:
        model = compact(model, side) if side else close_loops(tracing.quantize(traced))
        check.check(model.SerializeToString(), graph, images, check.ROUNDED)
    return tracing.finish(model, graph, classes)


def _check_options(small: bool, int8: bool, options_of_small: Sequence[object]) -> None:
    if small and int8:
        raise SpdlError("--int8 is for the large detector. The small one has 16 bits as it is.")
    if not small and any(options_of_small):
        raise SpdlError("--size, --static and settings are for the small detector. Add --small.")


def export_onnx(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: int | None = None,
    min_score: float | None = None,
    max_false_alarms: float | None = None,
    max_objects: int | None = None,
    int8: bool = False,
    images: str | os.PathLike[str] | None = None,
    small: bool = False,
    size: int | None = None,
    static: bool = False,
    settings: Settings = (),
) -> OnnxResult:
    """Write a run's detector as one ONNX file, after checking that file against the run.

    Its input `image` is (H, W, 3) uint8 RGB, of any size. Its outputs are `boxes` (N, 4), xyxy in
    that image's pixels, `scores` and `labels`. Its metadata `names` is a JSON list of the classes.

    Args:
        run: a finished run's folder.
        out: the file to write, ending in `.onnx`.
        model: the number of one of its models. By default the current one.
        min_score: the lowest score to keep. By default each class has its own threshold.
        max_false_alarms: in place of `min_score`, the share of negatives that may get a box.
        max_objects: the most detections in one image. By default the run's own limit.
        int8: whether to store and run the backbone's linear layers in 8-bit integers.
        images: the folder that holds the training images now, if they have moved.
        small: whether to write the model's small detector, which is trained first if need be.
        size: the side of its input in pixels. By default the objects' sizes decide.
        static: whether its outputs are padded with zeros to one length, as OpenCV needs.
        settings: config keys for its training, as a dict or as KEY, VALUE, KEY, VALUE, ...
    """
    out, run_folder = Path(out), open_model(run, model)
    _check_options(small, int8, [size is not None, static, settings])
    check_share(min_score, max_false_alarms)
    _require_free(out)
    moved, student = None if images is None else Path(images), None
    if small:
        with log_to(None):
            student = ensure_small(run_folder, size, settings, moved)
    min_score = asked_min_score(run_folder, small, min_score, max_false_alarms)
    detector = load_detector(run_folder, "cpu", "float32", max_objects, small)
    classes, resize = list(detector.classes), detector.model.resize
    side = resize.short_side if small else None
    thresholds = detector.thresholds if min_score is None else [min_score] * len(classes)
    graph = (StaticGraph if static else DetectionGraph)(detector.model, thresholds)
    sample = _sample_images(run_folder, student, moved, resize.white_level)
    try:
        content = _checked_content(graph, classes, sample, int8, side)
    except check.Mismatch as error:
        raise SpdlError(
            f"The ONNX form of {run_folder.path} failed its check: {error}. Nothing was written."
        ) from error
    except Exception as error:  # A user's own backbone can fail anywhere in torch or the runtime.
        cause = str(error).strip().partition("\n")[0]
        raise SpdlError(f"The model of {run_folder.path} has no ONNX form: {cause}") from error

    # Two networks' scores do not compare, so the small one and the run keep their own thresholds.
    floors = np.array(detector.thresholds if small else thresholds, np.float32)
    predictor = Predictor(
        run_folder, min_score=None if small else min_score, max_objects=max_objects
    )
    session, pairs = check.open_session(content), []
    for rgb, expected in zip(sample, predictor([rgb[..., ::-1] for rgb in sample]), strict=True):
        found = check.detect(session, rgb)
        found = found[found.scores >= floors[found.classes]]
        pairs.append((found, ScoredBoxes.from_instances(expected)))
    agreement = check.agreement(pairs, _SAME_OBJECT_IOU) if sample else None
    with atomic_write(out) as file:
        file.write(content)
    return OnnxResult(out, classes, graph.grid is not None, len(sample), agreement, side)
