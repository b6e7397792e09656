"""Videos among a set's images. Each becomes a group of a few frames, saved as JPEG files."""

import math
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PIL import Image

from ..errors import SpdlError
from ..structures.records import ImageRecord
from ..utils.files import file_digest
from ..utils.threads import map_threads
from .formats.labels import Labels, Skipped
from .formats.options import FRAMES_PER_CLIP
from .listing import DRAWINGS_MARK, Listing
from .names import image_id, is_video, quoted
from .opening import open_images

_QUALITY = 95
_NAMED_FOR_VIDEOS = re.compile(r"((raw|source|original)[ _-]?)?(video|clip|movie|footage)s?", re.I)


def videos_in(listing: Listing) -> list[str]:
    return list(filter(is_video, listing.files))


def _save_frames(video: Path, folder: Path, limit: int) -> str:
    """The first frame of each of `limit` equal spans of time. Returns what could not be read."""
    from .video import UnreadableVideo, Video  # PyAV is slow to import.

    clip, span = Video(video, ""), -1
    seconds = clip.seconds()
    for frame in clip.frames():
        if span < (own := min(math.floor(limit * frame.time / (seconds or 1)), limit - 1)):
            Image.fromarray(frame.rgb()).save(folder / f"{frame.number:06}.jpg", quality=_QUALITY)
            span = own
    if span < 0:
        raise UnreadableVideo(video, clip.damage or "it is empty")
    return clip.damage


class Clips:
    """Samples videos, each once.

    Args:
        folder: where the frames are kept. By default a temporary one, which goes with this object.
        limit: the most frames of one video.
    """

    def __init__(self, folder: Path | None = None, limit: int = FRAMES_PER_CLIP) -> None:
        self._folder, self.limit = folder, limit
        self._opened: dict[Path, tuple[list[ImageRecord], str]] = {}

    def _home(self) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="spdl-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        try:
            if not self._folder.is_dir():
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / DRAWINGS_MARK).touch()  # So that they are never read as a class.
        except OSError as error:
            raise SpdlError(f"Cannot make the folder {self._folder}: {error.strerror}.") from error
        return self._folder

    def _sample(self, video: Path, home: Path) -> tuple[list[ImageRecord], str]:
        """Its distinct frames under their files' names, and what of it could not be read."""
        from .video import UnreadableVideo

        try:
            folder, damage = home / f"{file_digest(video)}-{self.limit}", ""
        except OSError as error:
            return [], str(error.strerror)
        try:
            if not folder.is_dir():
                with tempfile.TemporaryDirectory(prefix=".", dir=home) as scratch:
                    (whole := Path(scratch) / "frames").mkdir()
                    damage = _save_frames(video, whole, self.limit)
                    with suppress(OSError):  # Another process, or a copy's thread, was first.
                        whole.rename(folder)
            names = sorted(os.listdir(folder))
        except UnreadableVideo as error:
            return [], error.reason
        except OSError as error:
            raise SpdlError(f"Cannot write the frames of {video} to {home}: {error}.") from error
        frames = {x.digest: x for x in reversed(open_images(folder, names, quiet=True)[0])}
        return sorted(frames.values(), key=lambda x: x.name), damage

    def open(self, root: Path, videos: Sequence[str]) -> tuple[list[ImageRecord], Skipped]:
        """A record for each frame, whose group is its video, and what could not be read."""
        misnamed = {x for x in videos if x != x.encode(errors="replace").decode()}
        reason = "its name is not valid Unicode; rename it"
        records, skipped = [], [{"file": ascii(x), "reason": reason} for x in sorted(misnamed)]
        videos = [video for video in videos if video not in misnamed]
        if new := [root / video for video in videos if root / video not in self._opened]:
            home = self._home()
            sampled = map_threads(lambda x: self._sample(x, home), new, "Reading videos")
            self._opened.update(zip(new, sampled, strict=True))
        for video in videos:
            frames, reason = self._opened[root / video]
            for frame in frames:
                name = f"{video}_{frame.name}"
                records.append(replace(frame, name=name, image_id=image_id(name), group=video))
            if reason:
                skipped.append({"file": f"part of {video}" if frames else video, "reason": reason})
        return records, skipped

    def in_place_of_videos(self, root: Path, names: Sequence[str]) -> list[str]:
        """The photos among `names`, and the names of the videos' frames."""
        frames, _ = self.open(root, list(filter(is_video, names)))
        return [*(name for name in names if not is_video(name)), *(x.name for x in frames)]


def drop_stray_videos(labels: Labels, photos: Collection[str], kept: Collection[str]) -> None:
    """A folder's name is no tag of a photo's twin, such as a Live Photo's, nor is "videos" one."""
    stems = set(map(image_id, photos))
    strays = [
        name
        for name, found in labels.images.items()
        if is_video(name)
        and (
            os.path.splitext(name)[0] in stems
            or any(_NAMED_FOR_VIDEOS.fullmatch(x.name) and x.name not in kept for x in found)
        )
    ]
    if strays:
        labels.drop(strays)
        labels.notes.append(
            f"{len(strays)} video(s) have a photo of the same name, or lie in no class's folder, "
            f"and are left out: {quoted(strays, 3)}."
        )


def pass_to_frames(labels: Labels, frames: Sequence[ImageRecord], limit: int) -> None:
    """Put `frames` in the place of their videos, whose tags they share."""
    for frame in (x for x in frames if x.group in labels.images):
        labels.images[frame.name] = [x._replace(shape=None) for x in labels.images[frame.group]]
        labels.groups[frame.name] = labels.groups.get(frame.group, frame.group)
        labels.shared.add(frame.name)
        labels.chances[frame.name] = labels.chances.get(frame.group, {})
        for said in (labels.absent, labels.unknown):
            if frame.group in said:
                said[frame.name] = said[frame.group]
    labels.drop(list(filter(is_video, labels.images)))
    if videos := len({frame.group for frame in frames}):
        labels.notes.append(
            f"{videos} video(s) give {len(frames)} frames, evenly spaced in time and {limit} of "
            "each at most. To change that, pass --frames-per-clip."
        )
