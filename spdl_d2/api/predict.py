"""`spdl predict`: detections for one image, a folder or a video, written as an export."""

import os
from dataclasses import replace
from pathlib import Path

from .. import __version__
from ..errors import SpdlError
from ..export.detect import DetectionPass
from ..export.exporter import Exporter, ExportResult
from ..export.folder import ExportFolder
from ..export.saved_detections import SavedDetections
from ..export.video import Video, is_video
from ..inference.predictor import Predictor
from ..readers.folder import list_images
from ..readers.images import IMAGE_SUFFIXES
from ..runs.run import open_model
from ..utils.files import value_digest


def _open_source(source: Path, stride: int) -> dict[str, Path] | Video:
    """A video, or the files of images by name."""
    if stride < 1:
        raise SpdlError(f"--stride is {stride}; it must be at least 1.")
    if not source.exists():
        raise SpdlError(f"{source} does not exist. Give an image, a folder of images or a video.")
    if is_video(source):
        return Video(source, stride)
    if stride > 1:
        raise SpdlError(f"--stride is for videos, and {source} is not one.")
    if source.is_dir():
        return {name: source / name for name in list_images(source)}
    if source.suffix.lower() in IMAGE_SUFFIXES:
        return {source.name: source}
    raise SpdlError(
        f"{source} is not named like an image (.jpg, .png, ...) or a video (.mp4, .mov, ...)."
    )


def predict(
    run: str | os.PathLike[str],
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: int | None = None,
    format: str = "coco",
    draw: bool = False,
    min_score: float | None = None,
    stride: int = 1,
    masks: bool = False,
    device: str | None = None,
) -> ExportResult:
    """Detect objects and write them to `out`. The same call again continues an interrupted one.

    To get detections in memory instead, use `Predictor`.

    Args:
        run: a finished run's folder.
        source: an image, a folder of images, or a video.
        out: the folder to write to.
        model: the number of one of its models. By default the current one.
        format: "coco", "voc", "yolo", "label-studio" or "csv".
        draw: whether to also write the images or the video with boxes drawn, to `out/drawn`.
        min_score: the lowest score to keep. By default each class has its own threshold.
        stride: look at every `stride`-th frame of a video.
        masks: whether to add a mask to each box, with SAM.
        device: such as "cpu" or "cuda:1". By default a GPU, if there is one.
    """
    run_folder = open_model(run, model)
    with ExportFolder(Path(out)) as folder:
        exporter = Exporter(folder, format, draw)
        inputs = _open_source(Path(source), stride)
        exporter.check(inputs)

        predictor = Predictor(run_folder, min_score=min_score, device=device)
        segmenter = None
        if masks:
            from ..masks.segmenter import Segmenter  # Slow to import.

            segmenter = Segmenter.for_run(run_folder, predictor.device)
        settings = value_digest([__version__, run_folder.digest(), min_score, masks])

        with SavedDetections(folder.path, settings) as saved:
            detection = DetectionPass(predictor, segmenter, saved)
            if isinstance(inputs, Video):
                labelled, skipped = detection.over_video(inputs)
            else:
                labelled, skipped = detection.over_images(inputs)
            result = exporter.write(labelled)
    return replace(result, skipped=skipped + result.skipped)
