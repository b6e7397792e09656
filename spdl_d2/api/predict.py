"""`spdl predict`: detections for images and videos, written as an export."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from detectron2.utils import comm

from .. import __version__
from ..errors import SpdlError
from ..export.detect import DetectionPass, Finder
from ..export.exporter import Exporter, ExportResult
from ..export.folder import ExportFolder
from ..export.live import is_live
from ..export.names import Stems
from ..export.saved_detections import SavedDetections
from ..export.sources import Sources, find_sources
from ..export.team import Team
from ..export.watching import watch
from ..inference.false_alarms import asked_min_score
from ..inference.predictor import Predictor
from ..runs.run import open_model
from ..runs.small import open_small
from ..utils.files import value_digest


def _own_device(device: str | None) -> str | None:
    """Each process on a machine takes a GPU of its own, unless one is named."""
    if device not in (None, "cuda") or not torch.cuda.is_available():
        return device
    index = int(os.environ.get("LOCAL_RANK", comm.get_rank())) % torch.cuda.device_count()
    torch.cuda.set_device(index)
    return f"cuda:{index}"


def predict(
    run: str | os.PathLike[str],
    source: str | os.PathLike[str] | int,
    out: str | os.PathLike[str],
    *,
    model: int | None = None,
    small: bool = False,
    format: str = "coco",
    draw: bool = False,
    crops: bool = False,
    keep_gps: bool = False,
    events: float | None = None,
    min_score: float | None = None,
    max_false_alarms: float | None = None,
    max_objects: int | None = None,
    stride: int = 1,
    masks: bool = False,
    device: str | None = None,
    shared: bool = False,
) -> ExportResult:
    """Detect objects and write them to `out`. The same call again continues an interrupted one.

    To get detections in memory instead, use `Predictor`.

    Args:
        run: a finished run's folder.
        source: an image, a video, or a folder of them. Or a camera's number or a stream's
            address, which is watched until it ends or until Ctrl-C.
        out: the folder to write to.
        model: the number of one of its models. By default the current one.
        small: whether to use that model's small detector, which `export_onnx` trains.
        format: "coco", "voc", "yolo", "label-studio", "csv", "counts", "scores" or "megadetector".
        draw: whether to also write the images and videos with boxes drawn, to `out/drawn`.
        crops: whether to also write each object as an image, to `out/crops/CLASS`.
        keep_gps: whether the photos that some formats copy keep their GPS position.
        events: makes "counts" give a row for each event, with the most objects seen at once. An
            event is a video, a group, or a folder's photos with at most these seconds between them.
        min_score: the lowest score to keep. By default each class has its own threshold.
        max_false_alarms: in place of `min_score`, the share of negatives that may get a box.
        max_objects: the most detections in one image. By default the run's own limit.
        stride: look at every `stride`-th frame of a video.
        masks: whether to add a mask to each box, with SAM.
        device: such as "cpu" or "cuda:1". By default a GPU, if there is one.
        shared: whether the processes of torch's process group share the work. They must then all
            make this call, and see the same run and source. Only the first one writes.
    """
    if stride < 1:
        raise SpdlError(f"--stride is {stride}; it must be at least 1.")
    if not is_live(source) and not Path(str(source)).exists():
        raise SpdlError(f"{source} does not exist. Give an image, a video or a folder of them.")
    team = Team(comm.get_rank(), comm.get_world_size()) if shared else Team()
    run_folder, has_scores = open_model(run, model), format == "scores"
    detector_folder = open_small(run_folder) if small else run_folder
    min_score = asked_min_score(run_folder, small, min_score, max_false_alarms)

    def load_finder() -> Finder:
        predictor = Predictor(
            run_folder,
            small=small,
            min_score=0 if has_scores else min_score,
            max_objects=max_objects,
            device=_own_device(device) if team.size > 1 else device,
        )
        segmenter = thresholds = None
        if masks:
            from ..masks.segmenter import Segmenter  # Slow to import.

            segmenter = Segmenter.for_run(run_folder, predictor.device)
        if has_scores:
            own = predictor.thresholds
            thresholds = np.array(own if min_score is None else [min_score] * len(own))
        return Finder(predictor, segmenter, run_folder.config().SPDL.WHITE_LEVEL, thresholds)

    if is_live(source):
        if team.size > 1:
            raise SpdlError("Several processes cannot share a camera or a stream. Start only one.")
        with ExportFolder(Path(out)) as folder:
            # The table is written as the frames come, so counts are all that is left to add.
            at_the_end = Exporter(
                folder, "counts" if format == "csv" else format, draw, crops, events=events
            )
            return watch(str(source), load_finder(), folder, at_the_end, stride)

    with ExitStack() as stack:
        exporter = saved = None

        def begin() -> tuple[Sources, Stems]:
            nonlocal exporter, saved
            folder = stack.enter_context(ExportFolder(Path(out)))
            exporter = Exporter(folder, format, draw, crops, keep_gps, events)
            found = find_sources(Path(str(source)))
            if stride > 1 and not found.videos:
                raise SpdlError(f"--stride is for videos, and there is none at {source}.")
            stems = Stems(found.images, found.videos)
            exporter.check(stems, found.files(found.images), found.files(found.videos))
            options = [min_score, max_objects, masks, has_scores]
            settings = value_digest([__version__, detector_folder.digest(), options])
            saved = stack.enter_context(SavedDetections(folder.path, settings))
            return found, stems

        sources, stems = team.on_first(begin)
        detection = DetectionPass(load_finder(), saved, team)
        detection.run(sources, stems, stride)

        def finish() -> ExportResult:
            assert exporter is not None
            labelled, skipped = detection.result(sources, stems)
            result = exporter.write(labelled)
            stack.close()  # Before the other processes hear that all is done.
            return replace(result, skipped=skipped + result.skipped)

        return team.on_first(finish)
