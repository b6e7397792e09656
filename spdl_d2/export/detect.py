"""A detector's pass over many images or frames, in constant memory and resumable."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import SpdlError
from ..inference.predictor import Predictor
from ..readers.images import UnreadableImage, read_image
from ..structures.boxes import ScoredBoxes
from ..utils.passes import stream_network
from ..utils.threads import progress
from .exporter import Skipped
from .labelled import LabelledImage, LabelledSet, file_stems
from .saved_detections import SavedDetections
from .video import Frame, Video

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


class DetectionPass:
    """Detects whatever `saved` does not hold yet. The sets that it returns read from `saved`."""

    def __init__(
        self, predictor: Predictor, segmenter: "Segmenter | None", saved: SavedDetections
    ) -> None:
        self._predictor, self._segmenter, self._saved = predictor, segmenter, saved

    def _detect_file(self, name: str, path: Path) -> LabelledImage:
        instances = self._predictor(path)
        height, width = instances.image_size
        found = ScoredBoxes.from_instances(instances)
        if self._segmenter and len(found):
            rgb = read_image(path, _SEGMENTER_SIDE)
            found = self._segmenter.add_masks(rgb, found, width, height)
        return LabelledImage(name, "", width, height, found)

    def over_images(self, files: Mapping[str, Path]) -> tuple[LabelledSet, Skipped]:
        """The images with their detections, and those that could not be read."""
        reasons = {
            name: "its name is not valid Unicode; rename it"
            for name in files
            if name != name.encode(errors="replace").decode()
        }
        valid = [name for name in files if name not in reasons]
        to_do = [name for name in valid if not self._saved.has(name, _stamp(files[name]))]
        if done := len(valid) - len(to_do):
            logger.info("Continuing: %d of %d images are done.", done, len(valid))

        def detect(name: str) -> tuple[LabelledImage | None, str]:
            stamp = _stamp(files[name])  # Taken first: an edit from now on makes it out of date.
            try:
                return self._detect_file(name, files[name]), stamp
            except UnreadableImage as error:
                reasons[name] = error.reason
                return None, stamp

        results = stream_network(detect, to_do, self._predictor.device)
        for image, stamp in progress(results, "Detecting", len(valid), done):
            if image is not None:
                self._saved.put(image, stamp)

        stems = file_stems([name for name in files if name not in reasons])
        if not stems:
            name = next(iter(files))
            lead = "None of the images can be read, such as" if len(files) > 1 else "Cannot read"
            raise SpdlError(f"{lead} {files[name]}: {reasons[name]}.")

        def images() -> Iterator[LabelledImage]:
            for name, stem in stems.items():
                yield replace(self._saved.get(name), stem=stem, file=files[name])

        skipped = [
            {"file": name.encode(errors="backslashreplace").decode(), "reason": reasons[name]}
            for name in sorted(reasons)
        ]
        return LabelledSet(self._predictor.classes, images), skipped

    def over_video(self, video: Video) -> tuple[LabelledSet, Skipped]:
        """The frames with their detections, and a note if a part of the video is damaged."""
        stamp, last = _stamp(video.path), -1

        def frames_to_do() -> Iterator[Frame]:
            nonlocal last
            for frame in progress(video.frames(), "Detecting", video.expected_frames):
                last = frame.number
                if not self._saved.has(video.frame_name(frame.number), stamp):
                    yield frame

        def detect(frame: Frame) -> LabelledImage:
            rgb, name = frame.rgb(), video.frame_name(frame.number)
            height, width = rgb.shape[:2]
            found = ScoredBoxes.from_instances(self._predictor(rgb[..., ::-1]))
            if self._segmenter and len(found):
                found = self._segmenter.add_masks(rgb, found, width, height)
            stem = name.removesuffix(".jpg")
            return LabelledImage(
                name, stem, width, height, found, frame=frame.number, time=frame.time
            )

        for image in stream_network(detect, frames_to_do(), self._predictor.device):
            self._saved.put(image, stamp)
        if last < 0:
            raise SpdlError(f"Cannot read the video {video.path}: {video.damage or 'it is empty'}.")

        def images() -> Iterator[LabelledImage]:
            for name in map(video.frame_name, range(0, last + 1, video.stride)):
                if self._saved.has(name, stamp):  # A damaged frame is not there.
                    yield self._saved.get(name)

        skipped = [{"file": f"part of {video.path.name}", "reason": video.damage}]
        return LabelledSet(self._predictor.classes, images, video), skipped if video.damage else []
