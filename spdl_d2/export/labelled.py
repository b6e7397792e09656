"""What an export is made from: images and frames, with their boxes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..inference.draw import TRACK_ID
from ..readers.video import Video
from ..structures.boxes import ScoredBoxes
from ..utils.files import value_digest


@dataclass(frozen=True)
class LabelledImage:
    """An image, or a video's frame, with its boxes.

    Attributes:
        name: its relative path, or for a frame the name that it gets as a file.
        stem: what its files in an export are named after; see `Stems`.
        width, height: the size as displayed.
        boxes: in the displayed image's pixels.
        file: where its pixels are. None for a frame.
        verified: whether a person boxed it, which may have left it without any box.
        video: the relative path of a frame's video.
        frame, time: a frame's number from 0, and its seconds from the video's start.
        digest: of the file's content, if that is known.
        group: the clip, burst or event that a training image belongs to, if any.
        at_limit: whether the limit of objects may have cut off some of its detections.
        class_scores: each class's best score, even below its threshold, if that was asked for.
    """

    name: str
    stem: str
    width: int
    height: int
    boxes: ScoredBoxes
    file: Path | None = None
    verified: bool = False
    video: str | None = None
    frame: int | None = None
    time: float | None = None
    digest: str = ""
    group: str = ""
    at_limit: bool = False
    class_scores: list[float] | None = None

    @property
    def track_ids(self) -> np.ndarray:
        """For each box of a frame, which of the video's objects it shows, from 1. Otherwise 0."""
        return self.boxes.extra(TRACK_ID).astype(int)

    def place_in_video(self) -> dict[str, object]:
        """Its "video", "frame" and "time". Empty if it is not a frame."""
        return {"video": self.video, "frame": self.frame, "time": self.time} if self.video else {}


@dataclass(frozen=True)
class LabelledSet:
    """The content of one export.

    Attributes:
        classes: the names that the boxes' class indices refer to.
        images: gives the images anew on each call, so that they need not all fit in memory. The
            frames of a video follow each other, in their order.
        videos: where the frames' pixels are, by the video's name.
        white_level: for images of more than 8 bits; see `read_image`.
    """

    classes: Sequence[str]
    images: Callable[[], Iterable[LabelledImage]]
    videos: Mapping[str, Video] = field(default_factory=dict)
    white_level: float = 0

    def digest(self) -> str:
        """Changes with any class name, image name or box."""
        digest = value_digest(list(self.classes))
        for image in self.images():
            boxes = {key: values.tolist() for key, values in image.boxes.as_arrays().items()}
            digest = value_digest([digest, image.name, image.verified, boxes])
        return digest

    def where(self, keep: Callable[[LabelledImage], bool]) -> "LabelledSet":
        return replace(self, images=lambda: filter(keep, self.images()))

    def objects_only(self) -> "LabelledSet":
        """Without the boxes to ignore, such as crowds."""

        def objects(image: LabelledImage) -> LabelledImage:
            if not image.boxes.ignore.any():
                return image
            boxes = image.boxes.sure()  # If none is left, nobody has verified that it is empty.
            return replace(image, boxes=boxes, verified=image.verified and len(boxes) > 0)

        return replace(self, images=lambda: map(objects, self.images()))
