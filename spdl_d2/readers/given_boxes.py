"""The boxes that a user gives for training, checked against the tags and the images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import SpdlError
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord
from .box_checks import BoxChecks, Objects, leave_out_predictions, whole_boxes
from .classes import cached_key
from .formats.labels import EVERY_CLASS, Labels, Request
from .formats.shapes import Box
from .listing import is_exported
from .meaning import unknown_classes
from .names import class_key, quoted
from .sources import joined, read_named
from .splits import Split


def read_given(boxes: Path, request: Request, split: Split) -> Labels:
    """The boxes of the split's images, with a note on all others."""
    given = read_named(boxes, request)
    if not request.options.accept_predictions:
        leave_out_predictions(given, "If you have checked them, pass --accept-predictions.")
    if unseen := sorted(name for name in given.unseen if not given.images[name]):
        given.drop(unseen)
        given.notes.append(
            f"{boxes} lists {len(unseen)} image(s) with no box: {quoted(unseen, 3)}. Its tool "
            "lists every image, so they count as not boxed yet. To mark one as empty, tag it "
            "'empty'."
        )
        if not given.images:
            raise SpdlError(given.notes[-1])
    if unmatched := [item["file"] for item in given.skipped]:
        given.notes.append(
            f"{len(unmatched)} entries of {boxes} lead to no one image, so their boxes are not "
            f"used: {quoted(unmatched, 3)}."
        )
    if held_out := sorted(given.images.keys() - set(split.images)):
        if len(held_out) == len(given.images):
            raise SpdlError(f"{boxes} has boxes only for images that are held out. {split.note}")
        given.notes.append(
            f"{len(held_out)} boxed image(s) are of another split, and are not used: "
            f"{quoted(held_out, 3)}."
        )
        given.drop(held_out)
    return given


def latest(parts: Sequence[Labels]) -> Labels:
    """Several sources of boxes as one. Each has all of an image's boxes, so the last counts."""
    seen: set[str] = set()
    for part in reversed(parts):
        if again := sorted(seen & part.images.keys()):
            part.notes.append(
                f"A later --boxes replaces what {part.source} has for {quoted(again, 3)}."
            )
        part.drop(again)
        seen.update(part.images)
    return joined(parts, parts[0].source)


def drop_image_attributes(given: Labels, tagged: Labels) -> None:
    """Take out labels such as "night", which have no box anywhere and are no tag either."""
    labels = [label for found in given.images.values() for label in found]
    classes = {cached_key(label.name) for label in labels if label.shape}
    if not classes:
        return
    classes |= {cached_key(label.name) for found in tagged.images.values() for label in found}
    if names := {label.name for label in labels if cached_key(label.name) not in classes}:
        for found in given.images.values():
            found[:] = [label for label in found if label.name not in names]
        given.classes = [name for name in given.classes if name not in names]
        given.notes.append(f"Not used, as neither tags nor boxes: {quoted(sorted(names))}.")


def _verified(
    objects: Objects, record: ImageRecord, ids: Mapping[str, int], checks: BoxChecks
) -> ScoredBoxes:
    rows: dict[tuple[Box, int, bool], None] = {}  # As keys, so that a box listed twice counts once.
    for label, box in objects:
        ignore = label.difficult or label.crowd
        rows[checks.clipped(box, record), ids[cached_key(label.name)], ignore] = None
        if ignore:
            checks.record("a crowd or difficult box is neither object nor background", record.name)
    boxes, classes, ignored = zip(*rows, strict=True) if rows else ((), (), ())
    return ScoredBoxes(boxes, classes, np.ones(len(classes)), verified=True, ignore=ignored)


def _changes(what: str, changes: Sequence[str]) -> list[str]:
    if not changes:
        return []
    shown = "; ".join(changes[:5]) + ("; ..." if changes[5:] else "")
    return [f"The boxes overrule the tags, and {what} in {len(changes)} image(s): {shown}."]


def add_given_boxes(
    records: Sequence[ImageRecord], given: Labels, tagged: Labels, classes: Sequence[str]
) -> tuple[list[ImageRecord], list[str]]:
    """Give each image that `given` lists its verified boxes, and tags that agree with them.

    Args:
        records: the images, with the tags from `tagged`.
        given: the boxes, matched to the images.
        tagged: the tags, matched to the images.
        classes: every class of either.

    Returns:
        The records, and notes on each thing that was mended or overruled.
    """
    ids = {class_key(name): number for number, name in enumerate(classes)}
    checks = BoxChecks(given.source)
    listed = [record for record in records if record.name in given.images]
    whole = whole_boxes(given, listed, checks)
    found = {
        x.name: _verified(whole[x.name], x, ids, checks) if x.name in whole else None
        for x in listed
    }
    has_labels = any(given.images[name] for name in found)
    if has_labels and not any(found.values()):
        cause = f"{given.source} has tags but no boxes for these images. Use it as --tags."
        raise SpdlError(" ".join([cause, *checks.notes()]))
    notes, is_ours = [], any(map(is_exported, given.files[:1]))
    # Files list images that nobody has got to yet. In an export, someone has deleted the boxes.
    emptied = [x.name for x in listed if x.tags and not given.images[x.name] and not is_ours]
    if emptied := [name for name in emptied if EVERY_CLASS not in given.absent.get(name, ())]:
        found |= dict.fromkeys(emptied)
        notes.append(
            f"{given.source} lists {len(emptied)} tagged image(s) with no box: "
            f"{quoted(emptied, 3)}. They count as not boxed yet. If one is empty, remove its tags."
        )
    updated, added, removed = [], [], []
    for record in records:
        if record.name in found:
            verified, before = found[record.name], set(record.tags)
            unknown = set(record.unknown)
            if record.name not in tagged.images:
                unknown |= unknown_classes(given, record.name, ids, incomplete=False)
            labels = [x for x in given.images[record.name] if cached_key(x.name)]
            shown = {ids[cached_key(x.name)] for x in labels if not x.difficult}
            # A tag stands if a box bears it out, even a difficult one.
            tags = shown | (before if verified is None else before & set(verified.classes.tolist()))
            if tags - before and record.name in tagged.images:
                added.append(f"{record.name} {quoted(classes[x] for x in sorted(tags - before))}")
            if before - tags:
                removed.append(f"{record.name} {quoted(classes[x] for x in sorted(before - tags))}")
            unknown = unknown - tags if verified is None else set()
            record = replace(
                record, tags=sorted(tags), unknown=tuple(sorted(unknown)), verified=verified
            )
        updated.append(record)
    verified_boxes = [boxes for boxes in found.values() if boxes is not None]
    empty = sum(not len(boxes) for boxes in verified_boxes)
    summary = (
        f"Boxes come from {given.source} ({given.kind}): {sum(map(len, verified_boxes))} in "
        f"{len(verified_boxes)} image(s), of which {empty} are empty."
    )
    notes += _changes("add a tag", added) + _changes("remove a tag that has no box", removed)
    return updated, [summary, *given.notes, *checks.notes(), *notes]
