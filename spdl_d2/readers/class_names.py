"""The names of `--names`, and what they make of the tags that a person has given."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import SpdlError
from ..structures.records import ImageRecord
from ..utils.files import read_text
from .formats.labels import EVERY_CLASS, Labels
from .formats.options import TagOptions, as_names
from .names import MAX_CLASSES, class_key, means_nothing, names_no_class, quoted, tidy

GivenNames = str | os.PathLike[str] | Sequence[str] | None
_FILE_SUFFIXES = (".txt", ".names", ".csv", ".tsv", ".json", ".yaml", ".yml", ".xlsx")


def name_key(name: str) -> str:
    """The same for "Red fox", "red_fox" and "red-fox"."""
    return class_key(name.replace("_", " ").replace("-", " "))


@dataclass(frozen=True)
class ClassNames:
    """
    Attributes:
        descriptions: by the name of each class, in order. Without one, it is "".
        negatives: the same for the names that mean that nothing is there, such as "good".
    """

    descriptions: dict[str, str]
    negatives: dict[str, str]

    def description(self, name: str) -> str | None:
        """None for a class that is not among the names."""
        own = (text for x, text in self.descriptions.items() if name_key(x) == name_key(name))
        return next(own, None)


def _entries(names: str | os.PathLike[str] | Sequence[str]) -> tuple[Sequence[str], str]:
    """Each NAME or NAME: DESCRIPTION, and what to call their source in a message."""
    if not isinstance(names, str | os.PathLike):
        return names, "--names"
    if isinstance(names, str) and not (
        names.lower().endswith(_FILE_SUFFIXES) or os.path.isfile(names)
    ):
        return names.split(","), "--names"
    lines = [x.strip() for x in read_text(Path(names)).splitlines()]
    lines = [x for x in lines if x and not x.startswith("#")]
    is_text = all(line.replace("\t", " ").isprintable() for line in map(tidy, lines))
    if not is_text or any(x[0] in "{[<" or x.startswith("- ") or x == "names:" for x in lines):
        raise SpdlError(
            f"{names} is not a plain list. Write NAME or NAME: DESCRIPTION on each line."
        )
    if len(lines) == 1 and ":" not in lines[0]:
        lines = lines[0].split(",")
    return lines, os.fspath(names)


def read_class_names(names: GivenNames, options: TagOptions) -> ClassNames | None:
    """From a list, a text with commas between the names, or a file with one on each line."""
    if names is None:
        return None
    entries, source = _entries(names)
    kept, negative = (
        set(map(name_key, as_names(x))) for x in (options.keep_tags, options.negative_tags)
    )
    read, seen = ClassNames({}, {}), set()
    for entry in filter(tidy, entries):
        name, _, description = (tidy(x).strip('"') for x in entry.replace("：", ":").partition(":"))
        if not any(map(str.isalpha, description or name)) or name.isdecimal() or not name:
            raise SpdlError(
                f"{source}: '{tidy(entry)}' is no name. Write NAME or NAME: DESCRIPTION."
            )
        if (key := name_key(name)) in seen:
            raise SpdlError(f"{source} has '{name}' twice.")
        seen.add(key)
        is_negative = key in negative or (means_nothing(name) and key not in kept)
        (read.negatives if is_negative else read.descriptions)[name] = description
    if not 0 < len(read.descriptions) <= MAX_CLASSES:
        raise SpdlError(
            f"{source} names {len(read.descriptions)} classes, and must name 1 to {MAX_CLASSES}."
        )
    return read


def spellings_of(names: Collection[str]) -> list[str]:
    """As folders may be called."""
    return [name_key(name).replace(" ", mark) for name in names for mark in " _-"]


def keep_named(labels: Labels, names: Collection[str]) -> None:
    """Of tags that were found and not asked for, keep only what they say of the named classes."""
    wanted = {EVERY_CLASS, *map(name_key, names)}
    used = {label.name for found in labels.images.values() for label in found}
    if not (others := {x for x in used if name_key(x) not in wanted and not names_no_class(x)}):
        return
    # A folder "holiday" does not say that there is no fox, nor does a file of other classes.
    is_about_names = any(name_key(x) in wanted for x in used - {EVERY_CLASS})
    for image, found in list(labels.images.items()):
        found[:] = [label for label in found if label.name not in others]
        if not found and (labels.kind == "folders" or not is_about_names):
            labels.drop([image])
    labels.classes = [name for name in labels.classes if name_key(name) in wanted]
    labels.notes.append(f"Not among --names, and so not used: {quoted(sorted(others))}.")


def add_unmentioned(labels: Labels, images: Collection[str]) -> None:
    """List those of `images` that are not listed yet, as ones in which every class is unknown."""
    for image in set(images) - labels.images.keys() - {x["file"] for x in labels.skipped}:
        labels.images[image], labels.unknown[image] = [], {EVERY_CLASS}


def with_names_first(
    known: Sequence[str], names: Sequence[str], tagged: Sequence[str]
) -> list[str]:
    """An earlier run's classes, the names as the tags spell them, and the other tags' classes."""
    spellings = {name_key(name): name for name in (*tagged, *known)}
    named = [spellings.get(name_key(name), name) for name in names]
    return list(dict.fromkeys([*known, *named, *tagged]))


def with_untold_unknown(
    records: Sequence[ImageRecord], labels: Labels, classes: Sequence[str]
) -> list[ImageRecord]:
    """A class that the tags never use is unknown, but for the images that they call empty."""
    told = {tag for record in records for tag in record.tags}
    untold = {label: class_key(name) for label, name in enumerate(classes) if label not in told}

    def opened(record: ImageRecord) -> ImageRecord:
        absent = labels.absent.get(record.name, set())
        if EVERY_CLASS in absent and not record.tags:
            return record
        unknown = (label for label, key in untold.items() if key not in absent)
        return replace(record, unknown=tuple(sorted({*record.unknown, *unknown})))

    return list(map(opened, records))
