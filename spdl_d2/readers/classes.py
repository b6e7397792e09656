"""From the labels of all images to the list of classes."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path

from ..errors import SpdlError
from .formats.yolo import read_names
from .listing import is_exported
from .names import MAX_CLASSES, class_key, class_spellings, names_no_class

cached_key = lru_cache(4 * MAX_CLASSES)(class_key)


def order_beside(folders: Sequence[Path], used: Collection[str]) -> tuple[list[str], list[str]]:
    """The classes in a classes.txt or data.yaml that names some of the `used` ones, and a note."""
    for path in (folder / name for folder in folders for name in ("classes.txt", "data.yaml")):
        if path.is_file() and not is_exported(path):
            try:
                names = list(read_names(path).values())
            except SpdlError:
                continue  # It was not asked for, and the tags do not depend on it.
            if any(class_key(name) in used for name in names):
                names = [x for x in names if class_key(x) in used or not names_no_class(x)]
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
