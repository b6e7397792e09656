"""What every reader is given, and what it returns."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..names import ImageIndex, names_no_class, quoted, split_role
from .headings import plain, words
from .options import TagOptions
from .shapes import POINTS_AND_LINES, Shape, is_unread

Skipped = list[dict[str, str]]  # Of {"file", "reason"}.
# A large file may list millions of images that are not on disk. The rest are only counted.
MAX_MISSING_NAMED = 10_000
EVERY_CLASS = ""
_CROWD_FLAGS = ("iscrowd", "crowd", "isgroupof", "groupof")
_DIFFICULT_FLAGS = ("difficult", "isdifficult", "ignore", "ignored")
BOX_FLAGS = (*_CROWD_FLAGS, *_DIFFICULT_FLAGS)


class Label(NamedTuple):
    """A class in an image. Its shape stays unparsed until boxes are asked for.

    `present` is False where a file says that the class is not there, and None where it is unsure.
    `chance` is given where that is a model's word, and not a person's.
    """

    name: str
    shape: Shape | None = None
    difficult: bool = False
    crowd: bool = False
    present: bool | None = True
    chance: float | None = None


EMPTY = Label(EVERY_CLASS, present=False)  # A person looked, and saw none of the classes.


def is_yes(value: Any) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def flagged(label: Label, attributes: Mapping[Any, Any]) -> Label:
    """The label as a crowd or as difficult, if any tool's attribute for that says so."""
    flags = {plain(str(key)) for key, value in attributes.items() if value and is_yes(value)}
    crowd, difficult = (not flags.isdisjoint(x) for x in (_CROWD_FLAGS, _DIFFICULT_FLAGS))
    return label._replace(crowd=crowd, difficult=difficult) if crowd or difficult else label


def join_groups(members: Iterable[tuple[Any, Label]]) -> list[Label]:
    """One label for each object, from each label with the id of its group, or None.

    The outlines of one class in a group are the visible parts of one object. The points and lines
    that are grouped with an outline are its key points, and no objects.
    """
    members = list(members)
    outlined = {group for group, x in members if x.shape and not is_unread(x.shape)}
    labels, objects = [], defaultdict(list)
    for group, label in members:
        if group is None or group not in outlined or not label.shape:
            labels.append(label)
        elif not is_unread(label.shape) or label.shape.values[0] not in POINTS_AND_LINES:
            objects[group, label.name].append(label)
    for parts in objects.values():
        shapes = [part.shape for part in parts]
        whole = next(filter(is_unread, shapes), Shape("parts", shapes))
        labels.append(parts[0]._replace(shape=whole) if parts[1:] else parts[0])
    return labels


def is_held_out(split: str) -> bool:
    """As "val", "test-dev", "PublicTest" and "evaluation" are, and "train_val" is not."""
    roles = {split_role(x.removesuffix("uation")) for x in (split, *words(split))} - {None}
    return bool(roles) and "train" not in roles


@dataclass(frozen=True)
class Request:
    """The images that labels are wanted for, whether for their boxes, and whether to train on."""

    index: ImageIndex
    options: TagOptions = field(default_factory=TagOptions)
    for_boxes: bool = False
    for_training: bool = True

    def held_out(self, splits: Collection[str]) -> set[str]:
        """Which of the splits that a file names are left out.

        By default those are its validation and test splits, unless it has nothing else.
        """
        wanted = self.options.split
        if wanted == "all" or not self.for_training:
            return set()
        if not wanted:
            others = {name for name in splits if is_held_out(name)}
            return others if len(others) < len(set(splits)) else set()
        role = split_role(wanted) or wanted.casefold()
        return {name for name in splits if (split_role(name) or name.casefold()) != role}


@dataclass
class Labels:
    """The content of a label file, or of a folder of them.

    Attributes:
        source: the file or folder, as the user would name it.
        kind: the format's name.
        images: what each image shows, by its name as the source spells it.
        classes: the classes that the source declares, in its order.
        sizes: (width, height) of the images for which the source states it.
        notes: what the user should know about the reading.
        files: the files that were read.
        skipped: the entries that lead to no one image, once they are matched.
        split: the split that the reader kept to, if the source has several.
        held_out: the images that it puts in another split. They are not in `images`.
        predicted: the images whose boxes a model drew, and nobody has checked.
        unseen: the images with no label that may be listed although nobody has looked at them.
        absent, unknown: by image, the keys of the classes that are said to be so, or
            `EVERY_CLASS`. `interpret` moves them here, out of `images`.
        chances: by image and key, those of the labels that have one. `interpret` fills it too.
        groups: the burst or event of each image that the source lists with one, in any split.
        shared: the images whose labels are those of their whole group.
    """

    source: Path
    kind: str
    images: dict[str, list[Label]] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    sizes: dict[str, tuple[object, object]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    skipped: Skipped = field(default_factory=list)
    split: str | None = None
    held_out: set[str] = field(default_factory=set)
    predicted: set[str] = field(default_factory=set)
    unseen: set[str] = field(default_factory=set)
    absent: dict[str, set[str]] = field(default_factory=dict)
    unknown: dict[str, set[str]] = field(default_factory=dict)
    chances: dict[str, dict[str, float]] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    shared: set[str] = field(default_factory=set)

    def add_to_group(self, image: str, cells: Iterable[object]) -> None:
        """`cells` are its values of --group-column. With a blank one, it stands alone."""
        parts = ["" if cell is None else str(cell).strip() for cell in cells]
        if parts and all(part and not names_no_class(part) for part in parts):
            self.groups[image] = "/".join(parts)
            self.shared.add(image)

    def add(self, image: str, labels: Iterable[Label]) -> None:
        self.images.setdefault(image, []).extend(labels)

    def drop(self, images: Iterable[str]) -> None:
        for image in images:
            del self.images[image]
            self.sizes.pop(image, None)
            self.predicted.discard(image)
            self.unseen.discard(image)

    def renamed(self, names: Mapping[str, str]) -> "Labels":
        """A copy with only the images in `names`, each under the name that it gives."""
        result = replace(self, images={}, skipped=list(self.skipped))
        for name, found in self.images.items():
            if name in names:
                result.add(names[name], found)
        result.sizes = {names[name]: size for name, size in self.sizes.items() if name in names}
        result.groups = {names.get(name, name): group for name, group in self.groups.items()}
        result.held_out, result.predicted, result.unseen, result.shared = (
            {names[name] for name in images if name in names}
            for images in (self.held_out, self.predicted, self.unseen, self.shared)
        )
        return result

    def mark_unseen(self) -> None:
        """For the tools that list every image of a task, labelled or not."""
        self.unseen = {name for name, found in self.images.items() if not found}

    def note_split(self, held_out: Collection[str], request: Request) -> None:
        """Record that the source names splits, of which these were left out."""
        self.split = request.options.split or "train"
        if held_out:
            self.notes.append(
                f"{self.source} puts {len(self.held_out)} image(s) in {quoted(sorted(held_out))}, "
                "and they are left out. For those, pass --split NAME or --split all."
            )

    def keep_split(self, splits: Mapping[str, str], request: Request) -> None:
        """Leave out the images of other splits, given the split that the source names for each."""
        if any(splits.values()):
            held_out = request.held_out(set(splits.values()))
            self.held_out = {name for name in self.images if splits[name] in held_out}
            self.drop(self.held_out)
            self.note_split(held_out, request)
