"""One export from start to end: check the folder first, then write labels, images and drawings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from ..errors import SpdlError
from ..inference.draw import draw_boxes
from ..readers.images import DRAWINGS_MARK, UnreadableImage
from ..utils.threads import progress, read_ahead
from .folder import ExportFolder
from .formats import FORMATS
from .images import DRAWINGS, drawing_file, image_file, image_path, write_drawing, write_image
from .labelled import LabelledImage, LabelledSet, file_stems
from .video import Frame, Video, write_video

Skipped = list[dict[str, str]]  # Of {"file", "reason"}.


@dataclass(frozen=True)
class ExportResult:
    """What `label` or `predict` wrote.

    Attributes:
        out: the export's folder.
        files: the files that describe the whole set, such as `annotations.json` or `data.yaml`.
        images: how many images or frames it covers.
        boxes: how many boxes it holds.
        verified: how many of those a person gave.
        skipped: the "file" and "reason" of each image that could not be read.
    """

    out: Path
    files: list[Path]
    images: int
    boxes: int
    verified: int
    skipped: Skipped


class Exporter:
    """Writes boxes into an open `folder`, in one of `FORMATS`; with `draw`, drawings too."""

    def __init__(self, folder: ExportFolder, format_name: str, draw: bool) -> None:
        if format_name not in FORMATS:
            raise SpdlError(f"There is no format '{format_name}'; choose from {list(FORMATS)}.")
        self._folder, self._format, self._draw = folder, FORMATS[format_name], draw

    def check(self, source: Mapping[str, Path] | Video) -> None:
        """Raise now if the export would be refused later.

        Args:
            source: the images' files by name, or a video.
        """
        names = set(self._format.files)
        if self._format.label_file:
            # A corrected file must not stay behind either, under class ids that may have changed.
            labels = PurePosixPath(self._format.label_file("any")).parent
            names.update(x for x in self._folder.earlier_files() if x.startswith(f"{labels}/"))
        if isinstance(source, Video):
            self._folder.require_apart_from([source.path])
            names.update([_drawn_video_file(source)] if self._draw else [])
        else:
            self._folder.require_apart_from(source.values())
            names.update(self._files_of_images(source))
        for name in sorted(names):
            self._folder.require_free(name)

    def _files_of_images(self, files: Mapping[str, Path]) -> Iterator[str]:
        for name, stem in file_stems(list(files)).items():
            if self._format.label_file:
                yield self._format.label_file(stem)
            if self._draw:
                yield drawing_file(name)
            if self._format.has_images:
                path = image_path(self._folder, name, stem, files[name])
                if not self._folder.holds(path, files[name]):
                    yield path

    def write(self, labelled: LabelledSet) -> ExportResult:
        images = boxes = verified = 0
        for image in labelled.images():
            images += 1
            boxes += len(image.boxes)
            verified += int(image.boxes.verified.sum())
        skipped: Skipped = []
        with self._folder.replacing(labelled.digest()):
            self._format.write(self._folder, labelled)
            if self._draw:
                self._mark_drawings()
            if labelled.video and (self._draw or self._format.has_images):
                self._write_frames(labelled, labelled.video, images)
            elif self._draw or self._format.has_images:
                skipped = self._write_images(labelled, images)
        files = [self._folder.path / name for name in self._format.files]
        return ExportResult(self._folder.path, files, images, boxes, verified, skipped)

    def _mark_drawings(self) -> None:
        """The mark hides the whole folder from training, so a user's own folder gets none."""
        mark = f"{DRAWINGS}/{DRAWINGS_MARK}"
        if mark in self._folder.earlier_files() or not (self._folder.path / DRAWINGS).exists():
            self._folder.write_text(mark, "")

    def _write_images(self, labelled: LabelledSet, count: int) -> Skipped:
        def write(image: LabelledImage) -> Skipped:
            try:
                if self._format.has_images:
                    write_image(self._folder, image)
                if self._draw:
                    write_drawing(self._folder, image, labelled.classes)
            except UnreadableImage as error:
                # An earlier export's copy may be the only one that is left.
                self._folder.keep(image_file(self._folder, image))
                return [{"file": image.name, "reason": error.reason}]
            return []

        results = progress(read_ahead(write, labelled.images()), "Writing images", count)
        return [item for skipped in results for item in skipped]

    def _write_frames(self, labelled: LabelledSet, video: Video, count: int) -> None:
        def write(pair: tuple[LabelledImage, Frame]) -> tuple[float, np.ndarray]:
            image, frame = pair
            rgb = frame.rgb()
            if self._format.has_images:
                write_image(self._folder, image, rgb)
            if self._draw:
                rgb = np.asarray(draw_boxes(rgb, image.boxes, labelled.classes))
            return frame.time, rgb

        pairs = zip(labelled.images(), video.frames(), strict=False)
        frames = progress(read_ahead(write, pairs), "Writing frames", count)
        if self._draw:
            with self._folder.open(_drawn_video_file(video)) as file:
                write_video(file, frames, video.rate)
        else:
            for _ in frames:
                pass


def _drawn_video_file(video: Video) -> str:
    return f"{DRAWINGS}/{video.path.stem}.mp4"
