"""One export from start to end: check the folder first, then write pictures and labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

from ..errors import SpdlError
from ..readers.images import DRAWINGS_MARK
from .folder import ExportFolder
from .formats import FORMATS, counts, videos
from .images import DRAWINGS, drawing_file, image_file, image_path
from .labelled import LabelledImage, LabelledSet
from .names import Stems, is_replaced
from .pictures import PicturePass, Pictures, drawn_video_file

Skipped = list[dict[str, str]]  # Of {"file", "reason"}.


@dataclass(frozen=True)
class ExportResult:
    """What `label` or `predict` wrote.

    Attributes:
        out: the export's folder.
        files: the files that describe the whole set, such as `annotations.json` or `data.yaml`.
        images: how many images and frames it covers.
        boxes: how many boxes it holds.
        verified: how many of those a person gave.
        skipped: the "file" and "reason" of each image or video that was not read, or not whole.
        frames, videos: how many of `images` are frames, and of how many videos.
        unwritten: how many of the skipped images should have been copied, drawn or cropped.
        ignored: how many crowds and boxes to ignore were left out, since the format has no such.
        dropped: how many live frames were passed over, so as not to fall behind.
    """

    out: Path
    files: list[Path]
    images: int
    boxes: int
    verified: int
    skipped: Skipped
    frames: int = 0
    videos: int = 0
    unwritten: int = 0
    ignored: int = 0
    dropped: int = 0


class Exporter:
    """Writes boxes into an open `folder`, in one of `FORMATS`.

    Args:
        draw, crops: whether to also write drawings, and each object as an image.
        keep_gps: whether copies of photos keep their GPS position.
        events: for counts by event, the longest pause within one, in seconds.
    """

    def __init__(
        self,
        folder: ExportFolder,
        format_name: str,
        draw: bool = False,
        crops: bool = False,
        keep_gps: bool = False,
        events: float | None = None,
    ) -> None:
        if format_name not in FORMATS:
            raise SpdlError(f"There is no format '{format_name}'; choose from {list(FORMATS)}.")
        self._folder, self._format = folder, FORMATS[format_name]
        if events is not None:
            if format_name != "counts" or not events >= 0:
                raise SpdlError("--events goes with --format counts, and takes 0 or more seconds.")
            self._format = replace(self._format, write=partial(counts.write, event_gap=events))
        self.pictures = Pictures(self._format.has_images, draw, crops, keep_gps)

    def check(
        self,
        stems: Stems,
        images: Iterable[tuple[str, Path]],
        video_files: Iterable[tuple[str, Path]] = (),
    ) -> None:
        """Raise now if the export would be refused later. Each input is a name and its file."""
        folder = self._folder
        for name in self._format.files:
            folder.require_free(name)
        if self._format.label_file:
            # A corrected file must not stay behind either, under class ids that may have changed.
            labels = PurePosixPath(self._format.label_file("any")).parent
            for name in folder.earlier_files():
                if name.startswith(f"{labels}/"):
                    folder.require_free(name)
        for name, file in images:
            folder.require_apart_from(file)
            for path in self._files_of_image(name, stems[name], file):
                folder.require_free(path)
        for name, file in video_files:
            folder.require_apart_from(file)
            folder.require_free(videos.FILE)
            if self.pictures.drawings:
                folder.require_free(drawn_video_file(stems[name]))

    def _files_of_image(self, name: str, stem: str, file: Path) -> Iterator[str]:
        if self._format.label_file:
            yield self._format.label_file(stem)
        if self.pictures.drawings:
            yield drawing_file(name, stem)
        if self.pictures.copies:
            path = image_path(self._folder, name, stem, file)
            if not self._folder.is_users_file(path, file):
                yield path

    def write(self, labelled: LabelledSet) -> ExportResult:
        folder, pictures = self._folder, PicturePass(self._folder, labelled, self.pictures)
        count = ignored = 0
        for image in labelled.images():
            count += 1
            ignored += 0 if self._format.has_ignore else int(image.boxes.ignore.sum())
            for name, _ in pictures.crops(image):
                folder.require_free(name)

        with folder.replacing(labelled.digest()):
            if self.pictures.drawings:
                self._mark_drawings()
            unread = pictures.write(count) if self.pictures else {}
            content = self._content(labelled, unread)
            images, frames, boxes, verified = self._describe(content)
            if not images:
                first = next(iter(unread), None)
                cause = (
                    f"{first} cannot be read: {unread[first]}" if first else "all boxes are ignored"
                )
                raise SpdlError(f"No image is left to export; {cause}.")
            self._format.write(folder, content)
            if labelled.videos:
                videos.write(folder, content)

        files = [*self._format.files, *([videos.FILE] if labelled.videos else [])]
        return ExportResult(
            out=folder.path,
            files=[folder.path / name for name in files],
            images=images,
            boxes=boxes,
            verified=verified,
            skipped=[{"file": name, "reason": reason} for name, reason in unread.items()],
            frames=frames,
            videos=len(labelled.videos),
            unwritten=len(unread),
            ignored=ignored,
        )

    def _content(self, labelled: LabelledSet, unread: dict[str, str]) -> LabelledSet:
        """What the label files can hold of the set, now that the `unread` images have no copy."""

        def is_usable(image: LabelledImage) -> bool:
            if len(image.boxes) and image.boxes.ignore.all() and not self._format.has_ignore:
                return False  # Without its crowd, it would be learnt as an image of nothing.
            # An earlier export's copy may be the only one that is left.
            return image.name not in unread or self._folder.keep(image_file(self._folder, image))

        content = labelled.where(is_usable) if self._format.has_images else labelled
        return content if self._format.has_ignore else content.objects_only()

    def _describe(self, content: LabelledSet) -> tuple[int, int, int, int]:
        """Tell the receipt of each image. Returns the images, frames, boxes and verified boxes."""
        images = frames = boxes = verified = 0
        for image in content.images():
            images += 1
            frames += bool(image.video)
            boxes += len(image.boxes)
            verified += int(image.boxes.verified.sum())
            real_name = image.name if is_replaced(image.name, image.stem) else None
            if self._format.label_file:
                label_file = self._format.label_file(image.stem)
                self._folder.describe(label_file, real_name, image.verified)
            if self._format.has_images and real_name:
                self._folder.describe(image_file(self._folder, image), real_name)
        return images, frames, boxes, verified

    def _mark_drawings(self) -> None:
        """The mark hides the whole folder from training, so a user's own folder gets none."""
        mark = f"{DRAWINGS}/{DRAWINGS_MARK}"
        if mark in self._folder.earlier_files() or not (self._folder.path / DRAWINGS).exists():
            self._folder.write_text(mark, "")
