"""What `predict` is given: one image, one video, or a folder of both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SpdlError
from ..readers.images import IMAGE_SUFFIXES
from ..readers.listing import VIDEO_SUFFIXES, list_folder


@dataclass(frozen=True)
class Sources:
    """
    Attributes:
        images, videos: sorted paths relative to the folder `root`.
        misnamed: the files whose names are not valid Unicode, which no label file could hold.
    """

    root: Path
    images: list[str]
    videos: list[str]
    misnamed: list[str]

    def files(self, names: Sequence[str]) -> Iterator[tuple[str, Path]]:
        return ((name, self.root / name) for name in names)


def _sort_out(root: Path, names: Sequence[str]) -> Sources | None:
    sources = Sources(root, [], [], [])
    for name in names:
        suffix = Path(name).suffix.lower()
        if suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES:
            kind = sources.images if suffix in IMAGE_SUFFIXES else sources.videos
            is_valid = name == name.encode(errors="replace").decode()
            (kind if is_valid else sources.misnamed).append(name)
    return sources if sources.images or sources.videos or sources.misnamed else None


def find_sources(source: Path) -> Sources:
    """Hidden files, thumbnails, runs and exports are left out, unless `source` is an export."""
    if not source.is_dir():
        if found := _sort_out(source.parent, [source.name]):
            return found
        raise SpdlError(
            f"{source} is not named like an image (.jpg, .png, ...) or a video (.mp4, .mov, ...)."
        )
    for named in (False, True):
        if found := _sort_out(source, list_folder(source, named=named).files):
            return found
    raise SpdlError(f"{source} holds no images (.jpg, .png, ...) and no videos (.mp4, .mov, ...).")
