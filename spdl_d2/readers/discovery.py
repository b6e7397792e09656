"""Finding the tags of a folder of images when the user names no file."""

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from ..errors import SpdlError
from .formats.folders import read_folders
from .formats.labels import Labels, Request
from .images import images_in
from .listing import Listing, list_folder
from .names import IMAGE_FOLDERS, class_key, split_role
from .sources import (
    is_of_another_split,
    label_files,
    note_on_unused,
    read_known_layout,
    read_one_of,
    require_matches,
)
from .splits import split_in_name


def _without(listing: Listing, taken: Collection[Path]) -> Listing:
    if not taken:
        return listing
    absolute = set(map(os.path.abspath, taken))
    kept = [x for x in listing.files if os.path.abspath(listing.root / x) not in absolute]
    return replace(listing, files=kept)


def _folders_beside(root: Path) -> Iterator[Path]:
    """Where the usual layouts keep the labels of a folder of images, if not inside it."""
    here = Path(os.path.abspath(root))
    twins = ("labels", "Annotations", "annotations", "ANNOTATIONS")
    if here.name.lower() in IMAGE_FOLDERS:
        yield from (here.parent / twin for twin in (*twins, "ImageSets/Main"))
    elif here.parent.name.lower() in IMAGE_FOLDERS:
        yield from (here.parent.parent / twin / here.name for twin in twins)
        yield here.parent.parent / "annotations"
    elif split_role(here.name):
        yield here.parent / "annotations"


def _read_beside(root: Path, request: Request, taken: Collection[Path]) -> Labels | None:
    wanted = request.options.split or split_role(Path(os.path.abspath(root)).name) or "train"
    for folder in filter(Path.is_dir, _folders_beside(root)):
        listing = _without(list_folder(folder), taken)
        files = [
            x for x in label_files(listing, request) if not is_of_another_split(x, folder, wanted)
        ]
        labels = read_known_layout(listing, files, request, named=True)
        if labels and labels.images:
            return labels
    return None


def _class_keys(labels: Labels) -> set[str]:
    return {class_key(label.name) for found in labels.images.values() for label in found}


def _only_boxes_a_few(labels: Labels, by_folder: Labels) -> bool:
    """Whether someone has boxed some of the images in folders that are named for the classes."""
    is_few = 2 * len(labels.images) < len(by_folder.images)
    is_per_image = labels.kind in ("voc", "yolo", "labelme")
    return is_few and is_per_image and not _class_keys(labels).isdisjoint(_class_keys(by_folder))


def _has_labels(path: Path, request: Request) -> bool:
    try:
        return read_one_of([path], request, "--tags") is not None
    except SpdlError:
        return False


def discover(listing: Listing, request: Request, taken: Collection[Path] = ()) -> Labels | None:
    """The labels that lie with the images, or else the names of their folders.

    Args:
        listing: of the images' folder.
        request: with the images of the split that is used.
        taken: the files of --boxes. They cover only some images, so they are not the tags.
    """
    root, options, index = listing.root, request.options, request.index
    listing = _without(listing, taken)
    every_file, wanted = label_files(listing, request), options.split or "train"
    files = [path for path in every_file if not is_of_another_split(path, root, wanted)]
    if not files and not options.split and len(index.names) >= len(images_in(listing)):
        files = every_file  # The folder holds nothing but another split.
    by_folder = read_folders(root, index.names, options)
    if len(_class_keys(by_folder)) > 1:  # Beside class folders, train.csv often just lists files.
        files = [x for x in files if not split_role(x.stem) or _has_labels(x, request)]
    labels = read_known_layout(listing, files, request, named=False)
    labels = labels or _read_beside(root, request, taken)
    if labels and _only_boxes_a_few(labels, by_folder):
        by_folder.notes.append(
            f"The {labels.kind} files of {len(labels.images)} image(s) are not used. To train on "
            f"their boxes, pass --boxes {labels.source}."
        )
        labels = by_folder
    if not labels and len(_class_keys(by_folder)) < 2:
        try:  # A file with an unusual name counts where the folders make no classes to speak of.
            labels = read_one_of(files, request, "--tags")
        except SpdlError:
            if not by_folder.images:
                raise
    if not (labels := labels or (by_folder if by_folder.images else None)):
        return None
    if labels.files and all(map(split_in_name, labels.files)):
        labels.split = labels.split or wanted
    labels.notes += note_on_unused(every_file, labels)
    return require_matches(labels, index)
