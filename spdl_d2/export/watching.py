"""A detector's pass over live frames, which writes each frame's boxes as soon as it has them."""

import csv
import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import SpdlError
from ..readers.video import UnreadableVideo, video_writer
from ..utils.spool import Spool
from ..utils.threads import progress
from .detect import Finder
from .exporter import Exporter, ExportResult
from .folder import ExportFolder
from .formats import table
from .labelled import LabelledImage, LabelledSet
from .live import LiveVideo, stopped_by_signals
from .names import Stems, frame_stem
from .tracks import tracked

logger = logging.getLogger(__name__)


def _detected(video: LiveVideo, finder: Finder, is_recorded: bool) -> Iterator[LabelledImage]:
    with ExitStack() as stack:
        record = None
        if is_recorded:
            file = stack.enter_context(video.path.open("wb"))
            record = stack.enter_context(video_writer(file, video.rate))
        for frame in stack.enter_context(closing(video.newest_frames())):
            image, stem = finder.in_frame(video.name, frame), frame_stem(video.stem, frame.number)
            if record:
                record(frame.time, frame.rgb())
            yield replace(image, name=f"{stem}.jpg", stem=stem)


def _write_as_they_come(
    path: Path, images: Iterator[LabelledImage], classes: list[str]
) -> Spool[LabelledImage]:
    seen: Spool[LabelledImage] = Spool()
    with path.open("x", encoding="utf-8", newline="") as file:
        rows = csv.DictWriter(file, (*table.COLUMNS, *table.VIDEO_COLUMNS))
        rows.writeheader()
        for image in progress(images, "Detecting", 0):
            rows.writerows(table.rows_of(image, classes))
            file.flush()
            seen.append(image)
    return seen


def watch(
    source: str, finder: Finder, folder: ExportFolder, exporter: Exporter, stride: int
) -> ExportResult:
    """Until the source ends or Ctrl-C. Then `exporter` writes it all, as it would a video.

    The table is no part of the export, so that no later one replaces it: it cannot be made again.
    """
    if (path := folder.path / table.FILE).exists():
        raise SpdlError(f"{path} exists, and live frames need a new one. Choose another --out.")
    classes = finder.predictor.classes
    with TemporaryDirectory(prefix=".spdl-live-", dir=folder.path) as scratch:
        recording = Path(scratch, "live.mp4")
        exporter.check(Stems((), [recording.name]), (), [(recording.name, recording)])
        video = LiveVideo(source, recording, stride)
        with stopped_by_signals(video.stop):
            logger.info(f"Watching {video.name}; the boxes go to {path}. Ctrl-C ends it.")
            images = tracked(_detected(video, finder, bool(exporter.pictures)))
            seen = _write_as_they_come(path, images, classes)
        if not seen:
            path.unlink()
            raise UnreadableVideo(video.name, video.damage or "it sent no frame")
        result = exporter.write(LabelledSet(classes, lambda: seen, {video.name: video}))
    damage = [{"file": f"part of {video.name}", "reason": video.damage}] if video.damage else []
    return replace(result, files=[*result.files, path], skipped=damage, dropped=video.dropped)
