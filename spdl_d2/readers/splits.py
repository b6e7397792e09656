"""Choosing one split of a download that has several."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SpdlError
from .formats import yolo
from .formats.detect import YAML_SUFFIXES
from .formats.voc_lists import read_lines, training_list
from .listing import Listing, is_exported
from .names import ImageIndex, quoted, split_depth, split_role

_OTHERS = "For others, pass --split NAME or --split all."


@dataclass
class Split:
    """The images to use. `note` says how they were chosen, and is None if there was no choice."""

    images: list[str]
    note: str | None = None

    def without(self, held_out: Collection[str]) -> "Split":
        """It stays whole if nothing would be left."""
        return Split([x for x in self.images if x not in held_out] or self.images, self.note)

    @staticmethod
    def union(splits: "Collection[Split]") -> "Split":
        notes = dict.fromkeys(split.note for split in splits if split.note)
        return Split(sorted({x for split in splits for x in split.images}), " ".join(notes) or None)


def split_in_name(path: Path) -> str | None:
    """The role of the split that a file is named for, as instances_val2017.json is."""
    words = path.stem.replace("-", "_").replace(".", "_").replace(" ", "_").split("_")
    roles = set(filter(None, map(split_role, words)))
    return roles.pop() if len(roles) == 1 else None


def find_data_yaml(listing: Listing) -> Path | None:
    """The YOLO configuration at the root of a download, or in the one folder that wraps it."""
    files = [x for x in listing.paths(*YAML_SUFFIXES) if len(x.relative_to(listing.root).parts) < 3]
    files = [x for x in files if x.stem in ("data", "dataset") or x.parent == listing.root]
    files = [x for x in files if x.parent == listing.root] or (files if len(files) == 1 else [])
    for path in sorted(files, key=lambda path: path.stem != "data"):
        try:
            if {"train", "names"} <= yolo.read_data_yaml(path).keys():
                return path
        except SpdlError:
            continue  # Its fault is reported if it turns out to hold the class names.
    return None


def _by_yaml(path: Path, wanted: str, root: Path, images: Sequence[str]) -> Split | None:
    key = split_role(wanted) or wanted
    chosen = yolo.images_of_split(path, key, root, images)
    return Split(chosen, f"those under '{key}:' in {path}") if chosen else None


def _by_folders(wanted: str, images: Sequence[str]) -> Split | None:
    folders = {name: name.split("/")[:-1] for name in images}
    if (depth := split_depth(list(folders.values()))) is None:
        return None
    level = {name: path[depth] for name, path in folders.items() if len(path) > depth}
    names = sorted(set(level.values()))
    chosen = [name for name in names if name.lower() == wanted.lower()]
    if wanted in ("train", "val", "test") or not chosen:
        chosen = [name for name in names if split_role(name) == (split_role(wanted) or wanted)]
    if chosen:
        return Split([x for x in images if level.get(x) in chosen], f"those in {quoted(chosen)}")
    held_out = [name for name in names if split_role(name)]
    rest = [name for name in images if level.get(name) not in held_out]
    return Split(rest, f"all but {quoted(held_out)}") if wanted == "train" and rest else None


def _by_voc_list(wanted: str | None, listing: Listing, images: Sequence[str]) -> Split | None:
    lists = [x for x in listing.paths(".txt") if x.parent.parts[-2:] == ("ImageSets", "Main")]
    wanted = wanted or training_list({path.stem for path in lists})
    lists = [path for path in lists if path.stem == wanted]
    index, chosen = ImageIndex(listing.root, images), set()
    for path in lists:
        year = path.parents[2].relative_to(listing.root) if path.parents[2:] else Path()
        found = (index.find(f"{year.as_posix()}/{line}") for line in read_lines(path))
        chosen |= {name for names in found for name in names}
    return Split(sorted(chosen), f"those listed in {lists[0]}") if chosen else None


def choose_split(
    listing: Listing, images: Sequence[str], tags: Path | None, wanted: str | None
) -> Split:
    """The images of the `wanted` split; by default, of the training split of a download.

    A file that the user names says for itself which images it is for, so by default all are
    kept, unless it is YOLO's data.yaml or is named for a split.
    """
    data_yaml = find_data_yaml(listing) if tags is None else None
    if tags and tags.suffix.lower() in YAML_SUFFIXES and tags.is_file():
        data_yaml = None if is_exported(tags) and not wanted else tags
    role = wanted or ("train" if tags is None or data_yaml else split_in_name(tags))
    if role in (None, "all"):
        return Split(list(images))
    split = (
        (data_yaml and _by_yaml(data_yaml, role, listing.root, images))
        or _by_folders(role, images)
        or ((tags is None or wanted) and _by_voc_list(wanted, listing, images))
    )
    if not split:
        return Split(list(images))
    if len(split.images) == len(images) and not wanted:
        return Split(split.images)
    count = f"{len(split.images)} of the {len(images)} images"
    return Split(split.images, f"The split '{role}' is used: {count}, {split.note}. {_OTHERS}")


def in_folders(root: Path, images: Sequence[str], folders: Sequence[Path]) -> set[str]:
    """Those of `images` that lie in any of `folders` that is itself below `root`."""
    home, places = root.resolve(), [folder.resolve() for folder in folders]
    prefixes = tuple(f"{x.relative_to(home).as_posix()}/" for x in places if home in x.parents)
    return {name for name in images if name.startswith(prefixes)}


def in_held_out_folders(images: Sequence[str]) -> set[str]:
    """Those in the folders of validation and test splits."""
    folders = {name: name.split("/")[:-1] for name in images}
    if (depth := split_depth(list(folders.values()))) is None:
        return set()
    return {
        x
        for x, path in folders.items()
        if path[depth:] and split_role(path[depth]) in ("val", "test")
    }


def note_on_mixed_splits(images: Sequence[str]) -> list[str]:
    """A note if these images, which are all about to be used, lie in several splits' folders."""
    folders = [name.split("/")[:-1] for name in images]
    if (depth := split_depth(folders)) is None:
        return []
    names = sorted(
        {path[depth] for path in folders if len(path) > depth and split_role(path[depth])}
    )
    return [f"Images of several splits are used together: {quoted(names)}."] if names[1:] else []
