"""From the labels of all images to the list of classes."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path

from ..errors import SpdlError
from .formats.labels import Labels
from .formats.shapes import has_area
from .formats.yolo import read_names
from .listing import is_exported
from .names import MAX_CLASSES, class_key, class_spellings, means_nothing, quoted

cached_key = lru_cache(4 * MAX_CLASSES)(class_key)


def drop_words_for_nothing(sources: Sequence[Labels], kept: Collection[str]) -> list[str]:
    """Take tags such as "empty" out of `sources`, unless they have boxes or are to be `kept`.

    Returns:
        Notes on what was done.
    """
    labels = [x for source in sources for found in source.images.values() for x in found]
    declared = [name for source in sources for name in source.classes]
    words = set(filter(means_nothing, {*declared, *(label.name for label in labels)}))
    boxed = {class_key(x.name) for x in labels if x.name in words and has_area(x.shape)}
    objects = boxed | set(map(class_key, kept))
    dropped = {word for word in words if class_key(word) not in objects}
    uses = Counter(label.name for label in labels if label.name in dropped)
    for source in sources if dropped else ():
        for found in source.images.values():
            found[:] = [label for label in found if label.name not in dropped]
        if source.kind != "yolo":  # There, a class's place in the list is its id.
            source.classes = [name for name in source.classes if name not in dropped]
    notes = []
    if uses:
        notes.append(
            f'Read as "nothing here", and not as a class: {quoted(uses)} ({uses.total()} '
            "time(s)). If one is an object, name it with --keep-tags."
        )
    if boxed:
        notes.append(f"Read as a class, since it has boxes: {quoted(sorted(boxed))}.")
    return notes


def order_beside(folders: Sequence[Path], used: Collection[str]) -> tuple[list[str], list[str]]:
    """The classes in a classes.txt or data.yaml that names some of the `used` ones, and a note."""
    for path in (folder / name for folder in folders for name in ("classes.txt", "data.yaml")):
        if path.is_file() and not is_exported(path):
            try:
                names = list(read_names(path).values())
            except SpdlError:
                continue  # It was not asked for, and the tags do not depend on it.
            if any(class_key(name) in used for name in names):
                names = [x for x in names if class_key(x) in used or not means_nothing(x)]
                return names, [f"The order of the classes comes from {path}."]
    return [], []


def list_classes(
    known: Sequence[str], declared: Sequence[str], used: Sequence[str], source: Path
) -> list[str]:
    """The classes in the order of their ids.

    Args:
        known: an earlier run's classes, which come first and keep their spelling.
        declared: the classes that the label files list, in order. They come next.
        used: the name in every label. Those that are new come last, sorted.
        source: the label file, for the message if there are too many.
    """
    spellings = class_spellings(used)
    # An earlier run has fixed the ids already, and must not gain a class that nothing shows.
    if known or len({*map(class_key, declared), *spellings}) > MAX_CLASSES:
        declared = [name for name in declared if class_key(name) in spellings]
    classes: dict[str, str] = {}
    for name in known:
        classes.setdefault(class_key(name), name)
    spellings_declared = class_spellings(declared)
    for key in (*map(class_key, declared), *sorted(spellings)):
        if key:
            classes.setdefault(key, spellings.get(key) or spellings_declared[key])
    if len(classes) > MAX_CLASSES:
        raise SpdlError(
            f"{source} has {len(classes)} classes; the limit is {MAX_CLASSES}. "
            "Was the right column read? See --tag-column."
        )
    return list(classes.values())
