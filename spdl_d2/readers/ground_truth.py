"""True boxes to score against. They never reach training."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import SpdlError
from ..structures.records import ImageRecord
from ..utils.files import file_digest
from .box_checks import BoxChecks, leave_out_predictions, whole_boxes
from .classes import cached_key
from .discovery import discover
from .formats import mask_images
from .formats.labels import Label, Labels, Request, Skipped
from .formats.options import TagOptions
from .formats.shapes import Box, has_area
from .listing import list_folder
from .meaning import interpret
from .names import ImageIndex, class_key, class_spellings, quoted
from .opening import list_images, note_on_unread_pages, open_images
from .sources import read_named, settle_unlabelled
from .splits import note_on_mixed_splits


@dataclass(frozen=True)
class GroundTruth:
    """One image's objects. A detection of a difficult one or a crowd counts neither way."""

    boxes: np.ndarray  # (N, 4) xyxy
    classes: np.ndarray  # (N,)
    difficult: np.ndarray  # (N,), true also for every crowd.
    crowd: np.ndarray  # (N,)


@dataclass
class BoxedFolder:
    """Images with their true boxes.

    Attributes:
        records: the images. Their tags are the classes of their objects that are not difficult.
        ground_truth: for each record.
        notes: what was read, mended and left out.
        left_out: the number of boxes of each class that the model lacks.
        skipped: the files that cannot be used, each with its reason.
        unmentioned: the number of images that the boxes' file never mentions.
    """

    records: list[ImageRecord]
    ground_truth: list[GroundTruth]
    notes: list[str]
    left_out: dict[str, int]
    skipped: Skipped
    unmentioned: int


def ground_truth_of(
    objects: Sequence[tuple[int, Label]], record: ImageRecord, checks: BoxChecks
) -> GroundTruth:
    """From each object's class and label. Those with no box, or an empty one, are left out."""
    boxed = [
        (box, number, label)
        for number, label in objects
        if (box := checks.box(label, record.name, record.width, record.height))
    ]
    return _ground_truth(boxed)


def _ground_truth(boxed: Sequence[tuple[Box, int, Label]]) -> GroundTruth:
    return GroundTruth(
        boxes=np.array([box for box, _, _ in boxed], float).reshape(-1, 4),
        classes=np.array([number for _, number, _ in boxed], int),
        difficult=np.array([label.difficult or label.crowd for _, _, label in boxed], bool),
        crowd=np.array([label.crowd for _, _, label in boxed], bool),
    )


def scored_digests(images: Path, boxes: Path | None) -> set[str]:
    """The digests of the images that a run will be scored on: those that any `boxes` cover."""
    names = list_images(images)
    if boxes:
        request = Request(ImageIndex(images, names), for_boxes=True, for_training=False)
        settle_unlabelled(labels := read_named(boxes, request), names)
        names = list(labels.images)
    return {file_digest(images / name) for name in names if os.access(images / name, os.R_OK)}


def _complete_masks(masks: Labels, request: Request, classes: Sequence[str]) -> None:
    """Masks seldom name their class, and negatives seldom have one. The tags tell both."""
    request = Request(request.index, TagOptions(split="all"), for_training=False)
    tagged = discover(list_folder(request.index.root), request) or Labels(masks.source, "")
    interpret([tagged], classes)
    mask_images.name_regions(masks, tagged, classes)
    for name, found in tagged.images.items():
        if not found and name not in tagged.unknown:
            masks.add(name, [])


def read_boxed_folder(
    images: Path, boxes: Path, classes: Sequence[str], former_names: Mapping[str, int] | None = None
) -> BoxedFolder:
    """Read held-out images and their true boxes.

    Args:
        images: the folder of images. Those that `boxes` never mentions are left out.
        boxes: a file or folder in any format that `--boxes` takes.
        classes: the model's classes, which the boxes are matched to by name.
        former_names: the class that each name stood for before it was renamed.
    """
    names = list_images(images)
    request = Request(ImageIndex(images, names), for_boxes=True, for_training=False)
    labels = read_named(boxes, request)
    if labels.kind == mask_images.KIND:
        _complete_masks(labels, request, classes)
    settle_unlabelled(labels, [] if labels.predicted else names)
    leave_out_predictions(labels, "A score needs boxes that a person drew or corrected.")
    numbers = {name: x for name, x in (former_names or {}).items() if x < len(classes)}
    numbers |= {name: number for number, name in enumerate(classes)}
    words = interpret([labels], numbers)
    checks = BoxChecks(labels.source)
    known = {class_key(name): number for name, number in numbers.items()}
    opened, unreadable = open_images(images, sorted(labels.images))
    whole = whole_boxes(labels, opened, checks, known)
    notes = [f"Boxes come from {labels.source} ({labels.kind}).", *labels.notes, *words]
    records, ground_truth = [], []
    for record in (record for record in opened if record.name in whole):
        truth = _ground_truth(
            [(box, known[cached_key(x.name)], x) for x, box in whole[record.name]]
        )
        tags = sorted(set(truth.classes[~truth.difficult].tolist()))
        records.append(replace(record, tags=tags))
        ground_truth.append(truth)
    others = [
        label.name
        for record in opened
        for label in labels.images[record.name]
        if has_area(label.shape) and cached_key(label.name) not in known
    ]
    counts = Counter(map(cached_key, others))
    left_out = {name: counts[key] for key, name in sorted(class_spellings(others).items())}
    if all(truth.difficult.all() for truth in ground_truth):
        if unreadable and not opened:
            raise SpdlError(f"None of the images in {images} that {boxes} lists can be read.")
        has = f" It has {quoted(left_out)}." if left_out else ""
        cause = f"{boxes} has no boxes of this run's classes: {', '.join(classes)}.{has}"
        raise SpdlError(" ".join([cause, *checks.notes()]))
    notes += checks.notes() + note_on_mixed_splits([record.name for record in records])
    notes += note_on_unread_pages(records)
    unmentioned = len(names) - len(labels.images)
    skipped = labels.skipped + unreadable
    return BoxedFolder(records, ground_truth, notes, left_out, skipped, unmentioned)
