"""The history of the run folder's format, as one function from each format to the next.

Each file carries its format, and is brought forward in memory as it is read, so opening a run
never writes to it. Keys that a step does not know pass through it. Format 1 is that of releases
0.1 and 0.2.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ..readers.names import class_key
from ..structures.records import TaggedSet
from ..utils.cache import DEFAULT_LIMIT_GB
from .format1_values import FORMAT_1_VALUES

Content = dict[str, Any]

_FORMAT_1_FIELDS = {"unsure": "ignore", "alternative": "candidate"}


def _with_field_names(boxes: Content) -> Content:
    return {_FORMAT_1_FIELDS.get(name, name): values for name, values in boxes.items()}


def _from_1_to_2(name: str, content: Content) -> Content:
    match name:
        case "config.yaml":
            content = FORMAT_1_VALUES | content
            if content["SPDL.CACHE_LIMIT_GB"] < 0:  # No limit was the default.
                content["SPDL.CACHE_LIMIT_GB"] = DEFAULT_LIMIT_GB
        case "run.json":
            content.setdefault("release", "0.1.0")
            inputs = content["inputs"].items()
            content["inputs"] = {what.replace("pictures", "images"): x for what, x in inputs}
        case "first_boxes.pth":
            content.setdefault("made_from", ["", ""])
            content.setdefault("patches", 0)
            content["boxes"] = _with_field_names(content["boxes"])
        case "checkpoint.pth":
            hooks = content["trainer"]["hooks"]
            if "DiscHook" in hooks:
                hooks["SelfPacedHook"] = hooks.pop("DiscHook")
            hooks["SelfPacedHook"]["boxes"] = _with_field_names(hooks["SelfPacedHook"]["boxes"])
        case _ if "annotations" in content:
            content["annotations"] = list(map(_with_field_names, content["annotations"]))
    return content


_STEPS: list[Callable[[str, Content], Content]] = [_from_1_to_2]
FORMAT = len(_STEPS) + 1


def migrate(name: str, content: Content, stored_format: int) -> Content:
    """A file's content in today's format.

    Args:
        name: the file's path in its model's folder.
        content: what it holds, which may be changed. A config is flat, with keys such as "SEED".
    """
    for step in _STEPS[stored_format - 1 :]:
        content = step(name, content)
    return content


def as_format_1_read_them(images: TaggedSet) -> Iterator[TaggedSet]:
    """The forms that these images may have had in a run of format 1, which keeps only a digest.

    No class was unknown then. Release 0.1 also sorted the classes, and kept only those in use.
    """
    records = [replace(record, unknown=()) for record in images.records]
    yield TaggedSet(images.classes, records)
    used = {tag for record in records for tag in record.tags}
    order = sorted(used, key=lambda tag: class_key(images.classes[tag]))
    ids = {old: new for new, old in enumerate(order)}
    records = [replace(x, tags=sorted(ids[tag] for tag in x.tags)) for x in records]
    yield TaggedSet([images.classes[tag] for tag in order], records)
