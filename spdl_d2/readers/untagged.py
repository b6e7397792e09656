"""Images without tags, as records in which every class is unknown."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from ..structures.records import ImageRecord
from .clips import Clips, videos_in
from .formats.labels import Skipped
from .images import find_images
from .listing import list_folder
from .names import image_id, is_video
from .opening import list_images, open_images
from .splits import in_folders, in_held_out_folders


def _free_folder(name: str, records: Sequence[ImageRecord]) -> str:
    taken = {record.name.partition("/")[0].casefold() for record in records}
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(x for x in names if x.casefold() not in taken)


def list_untagged(
    folder: Path, val: Sequence[Path], split: str | None
) -> tuple[list[str], list[str]]:
    """The images and videos, less those in `val` and by default of held-out splits; and a note."""
    videos = videos_in(list_folder(folder)) if folder.is_dir() else []
    images = videos + (list_images(folder) if not videos or find_images(folder) else [])
    in_splits = set() if split else in_held_out_folders(images)
    out = in_folders(folder, images, val) | (in_splits if len(in_splits) < len(images) else set())
    notes = [f"{len(out)} more are for validation or test, and stay out."] if out else []
    return [name for name in images if name not in out], notes


def read_untagged(
    folder: Path,
    files: Sequence[str],
    num_classes: int,
    others: Sequence[ImageRecord] = (),
    root: Path | None = None,
    held_out: Collection[str] = (),
    clips: Clips | None = None,
) -> tuple[list[ImageRecord], Skipped]:
    """A record for each of the `files` in `folder`, and the reason for each that cannot be read.

    Args:
        num_classes: all of these classes are unknown in them.
        others: the images that the set has already. They and their copies are passed over.
        root: the folder of the tagged images. An image under it is named by its path there, and
            any other by `folder`'s name and its path in that.
        held_out: the images under `root` that are of another split. They are passed over.
        clips: samples the videos. Without it, they are passed over.
    """
    folder, home = folder.resolve(), root and root.resolve()
    prefix, taken = _free_folder(folder.name or "untagged", others), {x.name for x in others}
    taken.update(held_out)
    names = {}
    for file in files:
        path = folder / file
        if not (home and path.is_relative_to(home)):
            names[file] = f"{prefix}/{file}"
        elif (name := Path(os.path.relpath(path, home)).as_posix()) not in taken:
            names[file] = name
    opened, skipped = open_images(folder, [file for file in names if not is_video(file)])
    if clips:
        frames, unplayable = clips.open(folder, list(filter(is_video, names)))
        opened, skipped = opened + frames, skipped + unplayable
    digests, ids = {x.digest for x in others}, {str(x.image_id) for x in others}
    records, unknown = [], tuple(range(num_classes))
    for record in opened:
        if record.digest not in digests:
            if record.group:
                name = names[record.group] + record.name.removeprefix(record.group)
                record = replace(record, group=names[record.group])
            else:
                name = names[record.name]
            own_id = name if image_id(name) in ids else image_id(name)
            records.append(replace(record, name=name, image_id=own_id, unknown=unknown))
            digests.add(record.digest)
            ids.add(own_id)
    return records, [item | {"file": str(folder / item["file"])} for item in skipped]
