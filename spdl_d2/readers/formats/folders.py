"""Folders named for their class."""

from collections.abc import Sequence
from pathlib import Path

from ..names import IMAGE_FOLDERS, class_key, split_depth, split_role
from .labels import Label, Labels
from .options import TagOptions, as_names

_UNSORTED = {"unlabeled", "unlabelled", "unsorted", "untagged"}


def _without_splits(folders: dict[str, list[str]]) -> dict[str, list[str]]:
    """'train' may be the vehicle. It is a split beside 'val' or 'test', or when it is alone."""
    depth = split_depth(list(folders.values()))
    return {
        name: [part for level, part in enumerate(path) if level != depth or not split_role(part)]
        for name, path in folders.items()
    }


def read_folders(root: Path, images: Sequence[str], options: TagOptions) -> Labels:
    """An image's class is its first folder below any splits and wrappers."""
    labels = Labels(root, "folders")
    kept = set(map(class_key, as_names(options.keep_tags)))
    never_classes, unsorted = IMAGE_FOLDERS - kept, _UNSORTED - kept
    folders = {
        name: [part for part in name.split("/")[:-1] if part.lower() not in never_classes]
        for name in images
    }
    folders = {
        name: path for name, path in folders.items() if path and path[0].lower() not in unsorted
    }
    if not any(map(split_role, kept)):
        folders = _without_splits(folders)
    while True:
        folders = {name: path for name, path in folders.items() if path}
        tops = {path[0] for path in folders.values()}
        inner = {path[1] if len(path) > 1 else None for path in folders.values()}
        if len(tops) != 1 or None in inner or class_key(top := min(tops)) in kept:
            break
        if len(inner) == 1 and class_key(top) not in map(class_key, filter(None, inner)):
            deeper = {tuple(path[2:3]) for path in folders.values()}
            if () in deeper:  # One class, with one folder in it.
                break
        labels.notes.append(f"'{top}' holds all the other folders, so it is no class.")
        folders = {name: path[1:] for name, path in folders.items()}
    for name, (folder, *_) in folders.items():
        if folder.lower() not in unsorted:
            labels.add(name, [Label(folder)])
    return labels
