"""Folders named for their class."""

from collections.abc import Sequence
from pathlib import Path

from .labels import Label, Labels

_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_NEGATIVES = {"background", "negative", "negatives", "none"}


def read_folders(root: Path, images: Sequence[str]) -> Labels:
    labels = Labels(root, "folders")
    folders = {name: name.split("/")[:-1] for name in images if "/" in name}
    # "train" alone may be the vehicle: splits are recognised only if nothing else is beside them.
    if all(len(path) > 1 and path[0].lower() in _SPLITS for path in folders.values()):
        folders = {name: path[1:] for name, path in folders.items()}
    for name, (folder, *_) in folders.items():
        labels.add(name, [] if folder.lower() in _NEGATIVES else [Label(folder)])
    return labels
