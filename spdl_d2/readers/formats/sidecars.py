"""Formats with one file per image: which image each file is for."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..names import ImageIndex
from ..receipts import Receipts

# Twin folders: images/train/1.jpg goes with labels/train/1.txt.
_TWIN_FOLDERS = {"images", "jpegimages", "labels", "annotations"}


def _without_twins(parts: Sequence[str]) -> tuple[str, ...]:
    return tuple(part for part in parts if part.lower() not in _TWIN_FOLDERS)


def _own_names(folder: Path, files: Sequence[Path], index: ImageIndex) -> dict[Path, str]:
    root = _without_twins(Path(os.path.abspath(index.root)).parts)
    mirrored = {}
    for path in files:
        parts = _without_twins(Path(os.path.abspath(path.parent)).parts)
        if parts[: len(root)] == root:
            mirrored[path] = "/".join((*parts[len(root) :], path.stem))
    if any(map(index.find, mirrored.values())):
        return mirrored
    return {
        path: "/".join((*_without_twins(path.parent.relative_to(folder).parts), path.stem))
        for path in files
    }


def name_sidecars(folder: Path, files: Sequence[Path], index: ImageIndex) -> dict[Path, str]:
    """The image name that each of `files`, which lie under `folder`, stands for.

    A file goes by its own name, since the one written inside it is so often stale. Where some
    files mirror the images' folder, the others belong to another split and are left out.
    """
    names, receipts = _own_names(folder, files, index), Receipts()
    renamed = {path: image for path in names if (image := receipts.image_of(path))}
    return names | {path: image for path, image in renamed.items() if not index.find(names[path])}
