"""What an export is made from: images with their boxes, and the names that they are filed under."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..readers.names import image_id
from ..structures.boxes import ScoredBoxes
from ..utils.files import value_digest

if TYPE_CHECKING:
    from .video import Video

_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class LabelledImage:
    """An image, or a video's frame, with its boxes.

    Attributes:
        name: its relative path, or for a frame the name that it gets as a file.
        stem: what its label files are named after; see `file_stems`.
        width, height: the size as displayed.
        boxes: in the displayed image's pixels.
        file: where its pixels are. None for a frame.
        verified: whether a person boxed it, which may have left it without any box.
        frame, time: a frame's number from 0, and its seconds from the video's start.
    """

    name: str
    stem: str
    width: int
    height: int
    boxes: ScoredBoxes
    file: Path | None = None
    verified: bool = False
    frame: int | None = None
    time: float | None = None


@dataclass(frozen=True)
class LabelledSet:
    """The content of one export.

    Attributes:
        classes: the names that the boxes' class indices refer to.
        images: gives the images anew on each call, so that they need not all fit in memory.
        video: where the pixels are, if the images are a video's frames.
    """

    classes: Sequence[str]
    images: Callable[[], Iterable[LabelledImage]]
    video: "Video | None" = None

    def digest(self) -> str:
        """Changes with any class name, image name or box."""
        digest = value_digest(list(self.classes))
        for image in self.images():
            boxes = {key: values.tolist() for key, values in image.boxes.as_arrays().items()}
            digest = value_digest([digest, image.name, image.verified, boxes])
        return digest


def file_stems(names: Sequence[str]) -> dict[str, str]:
    """Each name without its extension, unless two images would then share a label file."""
    uses = Counter(map(image_id, names))
    return {name: image_id(name) if uses[image_id(name)] == 1 else name for name in names}


def split_for_training(stems: Sequence[str]) -> tuple[list[str], list[str]]:
    """The training and validation stems. With two or more images, neither part is empty.

    The draw is seeded by the names themselves, so it is the same in every export and format, and
    few images change sides when others are added.
    """
    shuffled = sorted(stems, key=lambda stem: hashlib.sha256(stem.encode()).digest())
    count = max(1, round(_VALIDATION_SHARE * len(stems))) if len(stems) > 1 else 0
    return sorted(shuffled[count:]), sorted(shuffled[:count])
