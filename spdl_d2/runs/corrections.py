"""The boxes that a person corrected, kept in the run folder as `corrections.json`.

A corrected image counts as fully boxed, and one with no boxes as marked empty. A run and the
models retrained from it, in `RUN/retrained/N`, share one file.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..errors import SpdlError
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord, TaggedSet
from ..utils.files import value_digest
from .folder import ModelFolder

CORRECTIONS = "corrections.json"
MAX_BOXES = 5000  # On one image.
_LOCK_SECONDS = 10

# A list of {"box": [x1, y1, x2, y2], "label": class index}, as the file and the page have it.
BoxList = list[dict[str, Any]]


class StaleCorrection(SpdlError):
    """The image's correction has changed since the caller read it."""


def original_run(run: ModelFolder) -> ModelFolder:
    return run.first


def to_box_list(found: ScoredBoxes) -> BoxList:
    corners = found.boxes.astype(float).round(2).tolist()
    return [{"box": x, "label": y} for x, y in zip(corners, found.classes.tolist(), strict=True)]


def from_box_list(items: BoxList) -> ScoredBoxes:
    boxes, labels = [item["box"] for item in items], [item["label"] for item in items]
    return ScoredBoxes(boxes, labels, [1.0] * len(items), verified=True)


def check_box_list(items: Any, width: int, height: int, class_count: int) -> BoxList:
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
        if not 0 <= label < class_count:
            raise ValueError(f"there is no class {label}")
        checked.append({"box": [x1, y1, x2, y2], "label": int(label)})
    return checked


def _is_number(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def revision(items: BoxList | None) -> str:
    """What names one state of an image's correction. None stands for "not corrected"."""
    return value_digest(items)


def read_box_lists(run: ModelFolder) -> dict[str, BoxList]:
    """The saved corrections by image name, in the order in which they were begun."""
    home = run.first
    if not home.has(CORRECTIONS):
        return {}
    stored, classes = home.read(CORRECTIONS), run.classes()
    try:
        if stored["classes"] != classes:
            raise ValueError(f"its classes are {stored['classes']}, and the run's {classes}")
        return {
            name: check_box_list(entry["boxes"], entry["width"], entry["height"], len(classes))
            for name, entry in stored["images"].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise SpdlError(
            f"{home.path / CORRECTIONS} is damaged, or belongs to another run: {error}. It was "
            "left as it is. Mend it, or move it away to start afresh."
        ) from error


def read_corrections(run: ModelFolder) -> dict[str, ScoredBoxes]:
    """Each corrected image's verified boxes, by name. No boxes means marked as empty."""
    return {name: from_box_list(items) for name, items in read_box_lists(run).items()}


def save_correction(
    run: ModelFolder, name: str, size: tuple[int, int], items: BoxList | None, expected: str
) -> None:
    """Replace one image's correction. The file is whole and on disk when this returns.

    Args:
        run: a run, or one retrained from it.
        name: the image's name.
        size: its width and height.
        items: all of its boxes, from `check_box_list`; None withdraws the correction.
        expected: the `revision` that the caller last saw. If another has been saved since,
            nothing is changed, and `StaleCorrection` is raised.
    """
    home = run.first
    try:
        with FileLock(home.path / ".corrections.lock", timeout=_LOCK_SECONDS):
            saved = read_box_lists(home).get(name)
            if saved == items:  # As when a request is repeated because its answer was lost.
                return
            if revision(saved) != expected:
                raise StaleCorrection(f"'{name}' was changed in another tab.")
            stored = home.read(CORRECTIONS) if home.has(CORRECTIONS) else {"images": {}}
            images = stored["images"]  # Keys that other programs have added are kept.
            if items is None:
                del images[name]
            else:
                entry = {"width": size[0], "height": size[1], "boxes": items}
                images[name] = images.get(name, {}) | entry
            home.write(CORRECTIONS, stored | {"classes": home.classes()})
    except OSError as error:
        raise SpdlError(f"Cannot write in {home.path}: {error.strerror or error}.") from error


def corrected_labels(run: ModelFolder) -> list[ScoredBoxes]:
    """The run's labels, in the order of `run.records()`, with corrections in the model's place."""
    corrections = read_corrections(run)
    pairs = zip(run.records(), run.labels(), strict=True)
    return [corrections.get(record.name, found) for record, found in pairs]


def with_boxes(record: ImageRecord, boxes: ScoredBoxes) -> ImageRecord:
    """A person's boxes say what an image shows, whatever its tags said."""
    tags = sorted(set(boxes.classes.tolist()))
    return replace(record, verified=boxes.with_fields(verified=True), tags=tags, unknown=())


def corrected_images(run: ModelFolder, images: Path | None = None) -> TaggedSet:
    """All that the run knows: its classes and training images, with every correction applied.

    Args:
        images: the folder that holds them now, if they have moved.
    """
    corrections = read_corrections(run)
    records = [
        with_boxes(record, corrections[record.name]) if record.name in corrections else record
        for record in run.records(images)
    ]
    return TaggedSet(run.classes(), records)


def given_names(run: ModelFolder) -> set[str]:
    """The images whose boxes the run was given to train on."""
    pairs = zip(run.records(), run.labels(), strict=True)
    return {x.name for x, found in pairs if x.verified is not None or found.verified.any()}


def verified_names(run: ModelFolder) -> set[str]:
    """The images that a person has boxed, for training or since; those marked as empty too."""
    return given_names(run) | read_box_lists(run).keys()
