"""The boxes that a user gives for training, checked against the tags and the images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..errors import SpdlError
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord
from .box_checks import BoxChecks, other_size
from .classes import cached_key
from .formats.labels import Labels
from .formats.shapes import Box
from .listing import is_exported
from .names import class_key, quoted

# Tools such as CVAT export every image of a task, boxed or not. When more tagged images than
# this (in number and in share) are listed without a box, nobody has got to them yet.
_FEW_EMPTIED, _SHARE_EMPTIED = 3, 0.2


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


def _read_boxes(
    given: Labels, record: ImageRecord, ids: Mapping[str, int], checks: BoxChecks
) -> ScoredBoxes | None:
    """None if the file names a class in the image that it has no box for."""
    labels = [label for label in given.images[record.name] if cached_key(label.name)]
    if stated := other_size(given.sizes.get(record.name), labels, record):
        raise SpdlError(
            f"{given.source} says that '{record.name}' is {stated}, but it is {record.width} x "
            f"{record.height} as displayed, so its boxes would not fit. Use the images that were "
            "boxed or, if the boxes do fit, correct the size in that file."
        )
    rows: dict[tuple[Box, int, bool], None] = {}  # As keys, so that a box listed twice counts once.
    for label in labels:
        if box := checks.box(label, record.name, record.width, record.height):
            ignore = label.difficult or label.crowd
            rows[checks.clipped(box, record), ids[cached_key(label.name)], ignore] = None
            if ignore:
                checks.record(
                    "a crowd or difficult box is neither object nor background", record.name
                )
    boxes, classes, ignored = zip(*rows, strict=True) if rows else ((), (), ())
    if {ids[cached_key(label.name)] for label in labels} - set(classes):
        checks.record("a class has no box, so the image counts as tagged only", record.name)
        return None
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
    found = {record.name: _read_boxes(given, record, ids, checks) for record in listed}
    has_labels = any(given.images[name] for name in found)
    if has_labels and not any(found.values()):
        raise SpdlError(f"{given.source} has tags but no boxes for these images. Use it as --tags.")
    emptied = [x.name for x in listed if x.tags and not given.images[x.name]]
    notes = []
    if len(emptied) > max(_FEW_EMPTIED, _SHARE_EMPTIED * len(listed)):
        found |= dict.fromkeys(emptied)
        notes.append(
            f"{given.source} lists {len(emptied)} tagged images with no box: {quoted(emptied, 3)}. "
            "So many are taken as not boxed yet, and keep their tags. If they are empty, remove "
            "their tags."
        )
    if any(map(is_exported, given.files[:1])):
        notes.append(
            f"{given.source} is an export of spdl's own. All of its boxes now count as verified, "
            "so keep only the images that someone has checked."
        )
    updated, added, removed = [], [], []
    for record in records:
        if record.name in found:
            verified, before = found[record.name], set(record.tags)
            labels = [x for x in given.images[record.name] if cached_key(x.name)]
            shown = {ids[cached_key(x.name)] for x in labels if not x.difficult}
            # A tag stands if a box bears it out, even a difficult one.
            tags = shown | (before if verified is None else before & set(verified.classes.tolist()))
            if tags - before and record.name in tagged.images:
                added.append(f"{record.name} {quoted(classes[x] for x in sorted(tags - before))}")
            if before - tags:
                removed.append(f"{record.name} {quoted(classes[x] for x in sorted(before - tags))}")
            unknown = set(record.unknown) - tags if verified is None else ()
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
