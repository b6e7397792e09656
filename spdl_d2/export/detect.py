"""A detector's pass over many images and videos, which is resumable and keeps boxes on disk."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from detectron2.structures import Instances

from ..errors import SpdlError
from ..inference.predictor import Predictor, reached_limit
from ..readers.images import NO_MEMORY, UnreadableImage, read_image, unread_pages
from ..readers.video import Frame, UnreadableVideo, Video
from ..structures.boxes import ScoredBoxes
from ..utils.threads import progress
from .exporter import Skipped
from .labelled import LabelledImage, LabelledSet
from .names import Stems, frame_stem
from .saved_detections import SavedDetections
from .sources import Sources
from .team import Team
from .tracks import tracked

if TYPE_CHECKING:
    from ..masks.segmenter import Segmenter

logger = logging.getLogger(__name__)

_SEGMENTER_SIDE = 1024  # SAM looks at no more pixels than this, so a JPEG is decoded no larger.


def _stamp(path: Path) -> str:
    """Changes when the file does, without the cost of reading it. Empty if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {str(path.resolve())!a}"


@dataclass(frozen=True)
class Finder:
    """What is done with each image or frame.

    Attributes:
        segmenter: adds masks.
        white_level: the run's, for images of more than 8 bits.
        thresholds: to apply here, after the classes' scores are noted, if `predictor` has none.
    """

    predictor: Predictor
    segmenter: "Segmenter | None"
    white_level: float
    thresholds: np.ndarray | None = None

    def _labelled(self, name: str, seen: Instances, rgb: Callable[[], np.ndarray]) -> LabelledImage:
        (height, width), found, scores = seen.image_size, ScoredBoxes.from_instances(seen), None
        if self.thresholds is not None:
            scores = found.top_scores(len(self.thresholds)).tolist()
            found = found[found.scores >= self.thresholds[found.classes]]
        if self.segmenter and len(found):
            found = self.segmenter.add_masks(rgb(), found, width, height)
        image = LabelledImage(name, "", width, height, found, class_scores=scores)
        return replace(image, at_limit=reached_limit(seen))

    def in_file(self, name: str, path: Path) -> LabelledImage:
        read = partial(read_image, path, _SEGMENTER_SIDE, self.white_level)
        return self._labelled(name, self.predictor(path), read)

    def in_frame(self, video: str, frame: Frame) -> LabelledImage:
        rgb = frame.rgb()
        image = self._labelled(video, self.predictor(rgb[..., ::-1]), lambda: rgb)
        return replace(image, video=video, frame=frame.number, time=frame.time)


class DetectionPass:
    """Detects whatever is not saved yet. Every process of the `team` makes the same calls.

    Args:
        saved: None in all processes but the first.
    """

    def __init__(self, finder: Finder, saved: SavedDetections | None, team: Team) -> None:
        self._finder, self._predictor = finder, finder.predictor
        self._saved_if_first, self._team = saved, team
        self._unread: dict[str, str] = {}  # The reason for each file that gave nothing.
        self._partly_read: dict[str, str] = {}
        self._videos: dict[str, Video] = {}

    @property
    def _saved(self) -> SavedDetections:
        assert self._saved_if_first is not None
        return self._saved_if_first

    def run(self, sources: Sources, stems: Stems, stride: int) -> None:
        """`stride` says how many frames of a video go by for each that is looked at."""
        self._unread = dict.fromkeys(sources.misnamed, "its name is not valid Unicode; rename it")
        self._over_images(sources)
        for name, path in sources.files(sources.videos):
            try:
                self._over_video(name, Video(path, stems[name], stride))
            except UnreadableVideo as error:
                self._unread[name] = error.reason

    def _over_images(self, sources: Sources) -> None:
        files = sources.files(sources.images)
        to_do = self._team.on_first(
            lambda: [name for name, path in files if not self._saved.has(name, _stamp(path))]
        )
        if done := len(sources.images) - len(to_do):
            logger.info("Continuing: %d of %d images are done.", done, len(sources.images))

        def detect(name: str) -> tuple[LabelledImage | None, str, str]:
            """The image, its stamp, and what of it could not be read."""
            path = sources.root / name
            stamp = _stamp(path)  # Taken first: an edit from now on makes it out of date.
            try:
                return self._finder.in_file(name, path), stamp, unread_pages(path)
            except UnreadableImage as error:
                return None, stamp, error.reason
            except MemoryError:
                return None, stamp, NO_MEMORY

        results = self._team.map(detect, to_do, self._predictor.device)
        results_in_order = progress(results, "Detecting", len(sources.images), done)
        for (image, stamp, remark), name in zip(results_in_order, to_do, strict=True):
            if image is None:
                self._unread[name] = remark
            elif self._team.rank == 0:
                self._saved.put(image, stamp, remark)

    def _over_video(self, name: str, video: Video) -> None:
        stamp = f"{video.stride} {_stamp(video.path)}"
        last_done = self._team.on_first(lambda: self._saved.last_frame(name, stamp))

        frames = progress(video.frames(), f"Detecting in {name}", video.expected_frames)
        to_do = (frame for frame in frames if frame.number > last_done)
        has_frames, detect = last_done >= 0, partial(self._finder.in_frame, name)
        for image in self._team.map(detect, to_do, self._predictor.device):
            has_frames = True
            if self._team.rank == 0:
                self._saved.put(image, stamp)
        if not has_frames:
            raise UnreadableVideo(video.path, video.damage or "it is empty")
        if video.damage:
            self._partly_read[name] = video.damage
        self._videos[name] = video
        if self._team.rank == 0:
            for image in tracked(self._saved.frames(name)):
                self._saved.put(image, stamp)

    def result(self, sources: Sources, stems: Stems) -> tuple[LabelledSet, Skipped]:
        """In the first process: a set that reads the saved detections, and what was not read."""
        names = [name for name in sources.images if name not in self._unread]
        if not (names or self._videos):
            name, reason = next(iter(self._unread.items()))
            lead = "None of the files can be read, such as" if self._unread.keys() - {name} else ""
            kind = "video" if name in sources.videos else "image"
            raise SpdlError(f"{lead or f'Cannot read the {kind}'} {sources.root / name}: {reason}.")

        def images() -> Iterator[LabelledImage]:
            for name, path in sources.files(names):
                yield replace(self._saved.get(name), stem=stems[name], file=path)
            for name, video in self._videos.items():
                for image in self._saved.frames(name):
                    stem = frame_stem(video.stem, image.frame or 0)
                    yield replace(image, name=f"{stem}.jpg", stem=stem)

        remarks = self._saved.remarks()
        partly = {name: remarks[name] for name in names if name in remarks} | self._partly_read
        skipped = [
            {"file": name.encode(errors="backslashreplace").decode(), "reason": reason}
            for name, reason in sorted(self._unread.items())
        ] + [{"file": f"part of {name}", "reason": reason} for name, reason in partly.items()]
        classes = self._predictor.classes
        return LabelledSet(classes, images, self._videos, self._finder.white_level), skipped
