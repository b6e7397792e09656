"""`corrections.json`: all that a person has said about a run. docs/correcting.md describes it.

A run's models share one file, which lies in the folder of model 0.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from filelock import FileLock

from ..errors import SpdlError
from .folder import ModelFolder
from .folder.names import CORRECTIONS

MAX_BOXES = 5000  # On one image.
EXTENT_LEVELS = ("part", "whole")
_LOCK_SECONDS = 10

# A list of {"box": [x1, y1, x2, y2], "label": class index}, as the file and the page have it.
BoxList = list[dict[str, Any]]


class Work(NamedTuple):
    """The boxes that a person last marked as done in an image, and what they have edited since."""

    correction: BoxList | None = None
    draft: BoxList | None = None


class Verdict(NamedTuple):
    """The model's `box` of class `label` shows class `to`, or with None no object.

    With `before_tag`, the tag of class `to` was decided afterwards, and that answer counts first.
    """

    box: list[float]
    label: int
    to: int | None
    before_tag: bool = False


class TagDecision(NamedTuple):
    """The answer to "is this tag `problem`?". A wrong one may have a class to put `instead`."""

    label: int
    problem: str
    accepted: bool
    instead: int | None = None


@dataclass
class Corrections:
    """The file's content. Classes are indices into `classes`, and images are named.

    Attributes:
        classes: the run's classes as they are called now, and then those that were added.
        former_names: the class that each name stood for before it was renamed.
        reused_names: by a model's number, the class that its own files mean by a name that
            another class has taken since.
        images, drafts: each image's {"width", "height", "boxes"}. Those in `images` are done.
        extents: "part" or "whole".
    """

    classes: list[str]
    former_names: dict[str, int] = field(default_factory=dict)
    reused_names: dict[int, dict[str, int]] = field(default_factory=dict)
    images: dict[str, dict[str, Any]] = field(default_factory=dict)
    drafts: dict[str, dict[str, Any]] = field(default_factory=dict)
    verdicts: dict[str, list[Verdict]] = field(default_factory=dict)
    tags: dict[str, list[TagDecision]] = field(default_factory=dict)
    extents: dict[int, str] = field(default_factory=dict)

    def label_of(self, name: str, model: ModelFolder | None = None) -> int | None:
        """The class that has this name, or that had it; or that has it in the files of `model`."""
        if model and name in (reused := self.reused_names.get(model.number, {})):
            return reused[name]
        return self.classes.index(name) if name in self.classes else self.former_names.get(name)

    def work(self, name: str) -> Work:
        return Work(*(x[name]["boxes"] if name in x else None for x in (self.images, self.drafts)))

    def set_work(self, name: str, size: tuple[int, int], work: Work) -> None:
        for entries, boxes in zip((self.images, self.drafts), work, strict=True):
            if boxes is None:
                entries.pop(name, None)
            else:  # Keys that other programs have added are kept.
                entries.setdefault(name, {}).update(width=size[0], height=size[1], boxes=boxes)


def check_label(label: Any, class_count: int) -> int:
    if type(label) is not int or not 0 <= label < class_count:
        raise ValueError(f"there is no class {label}")
    return label


def _is_number(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def check_box_list(items: Any, width: float, height: float, class_count: int) -> BoxList:
    """`items` as they are stored. Raises ValueError unless they are boxes inside the image."""
    if not isinstance(items, list) or len(items) > MAX_BOXES:
        raise ValueError(f"the boxes must be a list of {MAX_BOXES} at most")
    checked = []
    for item in items:
        match item:
            case {"box": [_, _, _, _] as box, "label": int(label)} if all(map(_is_number, box)):
                x1, y1, x2, y2 = (round(float(value), 2) for value in box)
            case _:
                raise ValueError("each box must be four numbers and a class")
        if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
            raise ValueError(f"the box {box} is empty, or outside the {width} x {height} image")
        checked.append({"box": [x1, y1, x2, y2], "label": check_label(label, class_count)})
    return checked


def _parse(stored: dict[str, Any]) -> Corrections:
    classes = stored["classes"]
    if not (isinstance(classes, list) and all(isinstance(name, str) for name in classes)):
        raise ValueError("'classes' is not a list of names")
    count = len(classes)

    def label_or_none(label: Any) -> int | None:
        return None if label is None else check_label(label, count)

    def boxed(entries: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return {
            name: x | {"boxes": check_box_list(x["boxes"], x["width"], x["height"], count)}
            for name, x in entries.items()
        }

    def verdict(item: Any) -> Verdict:
        (checked,) = check_box_list([item], math.inf, math.inf, count)
        return Verdict(
            **checked, to=label_or_none(item["to"]), before_tag=bool(item.get("before_tag"))
        )

    def by_name(labels: dict[str, Any]) -> dict[str, int]:
        return {name: check_label(label, count) for name, label in labels.items()}

    def decision(item: Any) -> TagDecision:
        label, instead = check_label(item["label"], count), label_or_none(item.get("instead"))
        return TagDecision(label, str(item["problem"]), bool(item["accepted"]), instead)

    extents = {check_label(int(x), count): y for x, y in stored.get("extents", {}).items()}
    if set(extents.values()) - set(EXTENT_LEVELS):
        raise ValueError("an extent is neither 'part' nor 'whole'")
    return Corrections(
        classes=list(classes),
        former_names=by_name(stored.get("former_names", {})),
        reused_names={int(x): by_name(y) for x, y in stored.get("reused_names", {}).items()},
        images=boxed(stored["images"]),
        drafts=boxed(stored.get("drafts", {})),
        verdicts={x: list(map(verdict, y)) for x, y in stored.get("verdicts", {}).items()},
        tags={x: list(map(decision, y)) for x, y in stored.get("tags", {}).items()},
        extents=extents,
    )


def _content(said: Corrections) -> dict[str, Any]:
    def rows(by_image: dict[str, list[Any]]) -> dict[str, list[dict[str, Any]]]:
        return {name: [x._asdict() for x in own] for name, own in by_image.items() if own}

    return vars(said) | {"verdicts": rows(said.verdicts), "tags": rows(said.tags)}


def load_corrections(run: ModelFolder) -> Corrections:
    home, own = run.first, run.first.classes()
    if not home.has(CORRECTIONS):
        return Corrections(own)
    stored = home.read(CORRECTIONS)
    try:
        said = _parse(stored)
        # A rename that was cut short leaves the model with a former name.
        if [said.label_of(name) for name in own] != list(range(len(own))):
            raise ValueError(f"its classes are {said.classes}, and the run's {own}")
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise SpdlError(
            f"{home.path / CORRECTIONS} is damaged, or belongs to another run: {error}. It was "
            "left as it is. Mend it, or move it away to start afresh."
        ) from error
    return said


def corrections_stamp(run: ModelFolder) -> object:
    """Changes whenever the file does, and is quick to get."""
    try:
        status = (run.first.path / CORRECTIONS).stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


@contextmanager
def changing_corrections(run: ModelFolder) -> Iterator[Corrections]:
    """Yield the corrections to change in place. They are whole and on disk when the block ends.

    No other process changes them meanwhile. If the block raises, nothing is written.
    """
    home = run.first
    try:
        with FileLock(home.path / ".corrections.lock", timeout=_LOCK_SECONDS):
            yield (said := load_corrections(home))
            stored = home.read(CORRECTIONS) if home.has(CORRECTIONS) else {}
            home.write(CORRECTIONS, stored | _content(said))
    except OSError as error:
        raise SpdlError(f"Cannot write in {home.path}: {error.strerror or error}.") from error
