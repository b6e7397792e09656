"""The pass that writes all of an export's pictures, decoding each image or frame once at most."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np

from ..inference.draw import draw_boxes
from ..readers.images import NO_MEMORY, UnreadableImage, alone_if_huge
from ..readers.video import Frame, Video, video_writer
from ..utils.threads import progress, read_ahead
from .folder import ExportFolder
from .images import (
    DRAWINGS,
    copy_image,
    crop_file,
    read_pixels,
    write_crops,
    write_drawing,
    write_image,
)
from .labelled import LabelledImage, LabelledSet
from .names import class_folders
from .tracks import sightings


@dataclass(frozen=True)
class Pictures:
    """Which pictures an export has.

    Attributes:
        copies, drawings, crops: those in `images/`, `drawn/` and `crops/`.
        keep_gps: whether the copies keep their GPS position.
    """

    copies: bool
    drawings: bool
    crops: bool
    keep_gps: bool

    def __bool__(self) -> bool:
        return self.copies or self.drawings or self.crops


def drawn_video_file(stem: str) -> str:
    return f"{DRAWINGS}/{stem}.mp4"


class PicturePass:
    """Writes the `wanted` pictures of a set into an open folder."""

    def __init__(self, folder: ExportFolder, labelled: LabelledSet, wanted: Pictures) -> None:
        self._folder, self._labelled, self._wanted = folder, labelled, wanted
        self._class_folders = class_folders(labelled.classes)
        # An object in a video is cropped once, from its best frame: the video, frame and track.
        self._best_views: set[tuple[str | None, int | None, int]] = set()
        for name, frames in groupby(labelled.images() if wanted.crops else (), lambda x: x.video):
            if name is not None:
                for seen in sightings(frames).values():
                    self._best_views |= {(name, x[1], track) for track, x in seen.objects.items()}

    def crops(self, image: LabelledImage) -> list[tuple[str, np.ndarray]]:
        """The file and the xyxy box of each crop of an image."""
        rows = np.flatnonzero(~image.boxes.ignore).tolist() if self._wanted.crops else ()
        return [
            (crop_file(image, row, self._class_folders), image.boxes.boxes[row])
            for row in rows
            if not image.video
            or (image.video, image.frame, image.track_ids[row]) in self._best_views
        ]

    def write(self, count: int) -> dict[str, str]:
        """Returns why each image that could not be read could not, by name. `count` is of all."""
        reasons: dict[str, str] = {}
        images = progress(self._labelled.images(), "Writing images", count)
        for name, group in groupby(images, lambda image: image.video):
            if name is None:
                reasons.update(filter(None, read_ahead(self._write_image, group)))
            else:
                self._write_video(self._labelled.videos[name], group)
        return reasons

    def _write_image(self, image: LabelledImage) -> tuple[str, str] | None:
        folder, wanted = self._folder, self._wanted
        rgb = cache(lambda: read_pixels(image, self._labelled.white_level))
        try:
            with alone_if_huge(image.width, image.height):
                if wanted.copies and not copy_image(folder, image, wanted.keep_gps):
                    write_image(folder, image, rgb(), wanted.keep_gps)
                if crops := self.crops(image):
                    write_crops(folder, rgb(), crops)
                if wanted.drawings:
                    write_drawing(folder, image, rgb(), self._labelled.classes)
        except UnreadableImage as error:
            return image.name, error.reason
        except MemoryError:
            return image.name, NO_MEMORY
        return None

    def _write_video(self, video: Video, images: Iterable[LabelledImage]) -> None:
        folder, wanted = self._folder, self._wanted

        def write(pair: tuple[LabelledImage, Frame]) -> tuple[float, np.ndarray | None]:
            image, frame = pair
            rgb = cache(frame.rgb)
            if wanted.copies:
                write_image(folder, image, rgb(), keep_gps=False)
            if crops := self.crops(image):
                write_crops(folder, rgb(), crops)
            if not wanted.drawings:
                return frame.time, None
            return frame.time, np.asarray(draw_boxes(rgb(), image.boxes, self._labelled.classes))

        results = read_ahead(write, zip(images, video.frames(), strict=False))
        if wanted.drawings:
            with (
                folder.open(drawn_video_file(video.stem)) as file,
                video_writer(file, video.rate) as add,
            ):
                for seconds, drawing in results:
                    assert drawing is not None
                    add(seconds, drawing)
        for _ in results:  # Without a drawing, nothing has asked for them yet.
            pass
