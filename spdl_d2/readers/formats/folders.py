"""Folders named for their class, and the level of folders at which the classes are."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from shlex import quote

from ..names import (
    FAULT,
    IMAGE_FOLDERS,
    class_key,
    means_nothing,
    names_no_class,
    quoted,
    split_depth,
    split_role,
)
from .labels import Label, Labels
from .options import TagOptions, as_names

_UNSORTED = {"unlabeled", "unlabelled", "unsorted", "untagged"}
# A date, a memory card's folder, or a numbered place or occasion. It applies to a `class_key`.
# "SiteB" is one, but "cards" and "party" are not, so a letter that is joined on stops short of "s".
_WHERE_OR_WHEN = re.compile(
    r"(.*\D)?(19|20)\d\d(\d{4}|\d\d)?(\D.*)?|dcim|\d{3}[a-z_]\w{4}"
    r"|(station|site|location|plot|cam(era)?|trap|deployment|card|day|week|visit|trip|session|event"
    r"|batch|lot|run|patient|subject|seq(uence)?|video|clip|group|part|folder|images?)"
    r"([\W_]*[a-z]?\d.*|[\W_]+[a-z]|[a-r])"
)
_GROUPS_CLASSES = re.compile(rf"{FAULT}|ng|nok|bad|abnormal|positives?")


def say_where_or_when(folders: Iterable[str]) -> bool:
    return all(_WHERE_OR_WHEN.fullmatch(class_key(name)) for name in folders)


def _without_splits(folders: dict[str, list[str]]) -> dict[str, list[str]]:
    """'train' may be the vehicle. It is a split beside 'val' or 'test', or when it is alone."""
    depth = split_depth(list(folders.values()))
    return {
        name: [part for level, part in enumerate(path) if level != depth or not split_role(part)]
        for name, path in folders.items()
    }


def _classes_lie_below(
    paths: Collection[tuple[str, ...]], beside_negatives: bool, kept: set[str], negative: set[str]
) -> bool | None:
    """Whether the first folders of `paths` are no classes. None if only the user can say.

    Args:
        paths: the keys of each image's folders.
        beside_negatives: whether a folder such as "empty" lies beside the first folders.
        kept, negative: the keys of --keep-tags and of --negative-tags.
    """
    tops, lower = {path[0] for path in paths}, {x for path in paths for x in path[1:]}
    if kept & (tops | lower):
        return not kept & tops
    words = {name for name in lower if not say_where_or_when([name])}
    if words and all(say_where_or_when([x]) or _GROUPS_CLASSES.fullmatch(x) for x in tops):
        return len(words) > 1 or say_where_or_when(tops)
    if not all(path[1:] for path in paths):
        return False
    inner = {path[1] for path in paths}
    if len(tops) == 1 and not beside_negatives:  # A wrapper, unless it is a class with one folder.
        return len(inner) > 1 or inner == tops or all(path[2:] for path in paths)
    if not beside_negatives and any(means_nothing(x) or x in negative for x in words):
        return True
    recur = len({(path[0], x) for path in paths for x in words.intersection(path[1:])}) > len(words)
    return None if len(words) > 1 and (recur or len(tops) == 1) else False


def read_folders(root: Path, images: Sequence[str], options: TagOptions) -> tuple[Labels, str]:
    """Each image's class, and a question for the user if the classes could lie at another level."""
    labels = Labels(root, "folders")
    kept, negative = (
        set(map(class_key, as_names(names))) for names in (options.keep_tags, options.negative_tags)
    )
    never_classes, unsorted = IMAGE_FOLDERS - kept, _UNSORTED - kept - negative
    folders = {
        name: [part for part in name.split("/")[:-1] if part.lower() not in never_classes]
        for name in images
    }
    folders = {x: path for x, path in folders.items() if path and path[0].lower() not in unsorted}
    if not any(map(split_role, kept)):
        folders = _without_splits(folders)
    lie_below: bool | None = True
    while lie_below:
        folders = {
            x: path for x, path in folders.items() if path and path[0].lower() not in unsorted
        }
        tops = sorted({path[0] for path in folders.values()})
        words = {x for x in tops if names_no_class(x) and class_key(x) not in kept}
        words |= {x for x in tops if class_key(x) in negative}
        others = {tuple(path) for path in folders.values() if path[0] not in words}
        lie_below = bool(others) and _classes_lie_below(
            {tuple(map(class_key, path)) for path in others}, bool(words), kept, negative
        )
        for name, path in list(folders.items()):
            if path[0] in words or not lie_below:
                labels.add(name, [Label(folders.pop(name)[0])])
        if lie_below:
            passed = quoted((x for x in tops if x not in words), 3)
            labels.notes.append(f"The classes lie below {passed}. If not, see --keep-tags.")
            folders = {name: path[1:] for name, path in folders.items()}
    if lie_below is not None:
        return labels, ""
    top, *lower = min(others)
    return labels, (
        f"In {root}, the classes could be folders such as '{top}', or such as '{lower[-1]}' below "
        f"it. Name one class, with --keep-tags {quote(top)} or --keep-tags {quote(lower[-1])}."
    )
