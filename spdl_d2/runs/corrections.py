"""A run's images and labels, with a person's corrections applied.

A corrected image counts as fully boxed, and one with no boxes as empty. A verdict on a single box,
or on a tag, says nothing about the rest of its image. A draft counts for nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..structures.boxes import NO_BOXES, ScoredBoxes, iou_xyxy
from ..structures.records import ImageRecord, TaggedSet
from ..structures.verdicts import BoxVerdicts
from .correction_file import BoxList, Corrections, TagDecision, Verdict, load_corrections
from .folder import ModelFolder

_UNMOVED_IOU = 0.98  # Stored corners are rounded.


def to_box_list(found: ScoredBoxes) -> BoxList:
    corners = found.boxes.astype(float).round(2).tolist()
    return [{"box": x, "label": y} for x, y in zip(corners, found.classes.tolist(), strict=True)]


def from_box_list(items: BoxList) -> ScoredBoxes:
    boxes, labels = [item["box"] for item in items], [item["label"] for item in items]
    return ScoredBoxes(boxes, labels, [1.0] * len(items), verified=True)


def class_names(run: ModelFolder) -> list[str]:
    """The run's classes, with any that were added in review and that `run` may not know yet."""
    return load_corrections(run).classes


def former_names(run: ModelFolder) -> dict[str, int]:
    """The class that each name stood for before it was renamed."""
    return load_corrections(run).former_names


def read_box_lists(run: ModelFolder) -> dict[str, BoxList]:
    """The boxes of each image that is done, by name, in the order in which they were done."""
    return {name: entry["boxes"] for name, entry in load_corrections(run).images.items()}


def read_corrections(run: ModelFolder) -> dict[str, ScoredBoxes]:
    """Each corrected image's verified boxes, by name. No boxes means marked as empty."""
    return {name: from_box_list(items) for name, items in read_box_lists(run).items()}


def with_boxes(record: ImageRecord, boxes: ScoredBoxes) -> ImageRecord:
    """A person's boxes say what an image shows, whatever its tags said."""
    tags, verified = sorted(set(boxes.classes.tolist())), boxes.with_fields(verified=True)
    return replace(record, verified=verified, tags=tags, unknown=(), verdicts=None)


def box_verdicts(verdicts: Sequence[Verdict]) -> BoxVerdicts:
    confirmed = [{"box": x.box, "label": x.to} for x in verdicts if x.to is not None]
    rejected = [{"box": x.box, "label": x.label} for x in verdicts if x.to != x.label]
    return BoxVerdicts(from_box_list(confirmed).plain(), from_box_list(rejected).plain())


def said_absent(decisions: Sequence[TagDecision]) -> set[int]:
    """The classes whose tag is wrong, or is not missing."""
    return {x.label for x in decisions if x.accepted == (x.problem == "wrong")} - _added(decisions)


def _added(decisions: Sequence[TagDecision]) -> set[int]:
    added = (x.label if x.problem == "missing" else x.instead for x in decisions if x.accepted)
    return {label for label in added if label is not None}


def corrected_record(record: ImageRecord, said: Corrections, first_new_class: int) -> ImageRecord:
    """One of model 0's records, as it is known now.

    Args:
        first_new_class: the number of model 0's classes. The tags say nothing of later ones.
    """
    if entry := said.images.get(record.name):
        return with_boxes(record, from_box_list(entry["boxes"]))
    verdicts, decisions = said.verdicts.get(record.name, []), said.tags.get(record.name, [])
    new_classes = range(first_new_class, len(said.classes))
    if record.verified is not None or not (verdicts or decisions or new_classes):
        return record
    removed, added = said_absent(decisions), _added(decisions)
    tags = (set(record.tags) - removed) | added | {x.to for x in verdicts if x.to is not None}
    unknown = {*record.unknown, *new_classes} - tags - {x.label for x in decisions}
    judged = record.verdicts  # Those of the run that this one continues.
    if verdicts:
        judged = box_verdicts(verdicts).over(judged or BoxVerdicts())
    return replace(
        record,
        tags=sorted(tags),
        unknown=tuple(sorted(unknown)),
        verdicts=judged,
        settled=tuple(sorted({*record.settled, *added, *(x.label for x in decisions)})),
    )


def corrected_images(
    run: ModelFolder, images: Path | None = None, said: Corrections | None = None
) -> TaggedSet:
    """All that the run knows: its classes and training images, with every correction applied.

    It is the same for all of a run's models.

    Args:
        images: the folder that holds them now, if they have moved.
        said: the corrections to apply, instead of the stored ones.
    """
    said, known = said or load_corrections(run), len(run.first.classes())
    records = [corrected_record(x, said, known) for x in run.first.records(images)]
    return TaggedSet(said.classes, records)


def with_verdicts(found: ScoredBoxes, name: str, said: Corrections) -> ScoredBoxes:
    """A model's labels of an image, after what was said of its tags and of single boxes."""
    if removed := said_absent(said.tags.get(name, [])):
        found = found[~np.isin(found.classes, list(removed))]
    if not said.verdicts.get(name):
        return found
    verdicts = box_verdicts(said.verdicts[name])
    confirmed = verdicts.confirmed
    # The model's own copy of a confirmed box is kept, since it may have a mask.
    is_copy = iou_xyxy(found.boxes, confirmed.boxes) >= _UNMOVED_IOU
    is_copy &= found.classes[:, None] == confirmed.classes
    others = confirmed[~is_copy.any(axis=0)], verdicts.unjudged(found)
    return ScoredBoxes.join([found[is_copy.any(axis=1)], *others])


def model_labels(run: ModelFolder) -> dict[str, ScoredBoxes]:
    """Each image's boxes by name, as they were given to model 0 or else as a model drew them.

    Where `run` only repeats a correction, which may since have been withdrawn, model 0 stands in.
    """
    first = run.first
    labels = dict(zip((x.name for x in first.records()), first.labels(), strict=True))
    if run.number:
        pairs = zip(run.records(), run.labels(), strict=True)
        labels |= {record.name: found for record, found in pairs if record.verified is None}
    return labels


def corrected_labels(run: ModelFolder) -> list[ScoredBoxes]:
    """The run's labels, in the order of `run.records()`, with corrections in the model's place.

    Their classes are those of `class_names`.
    """
    said, labels = load_corrections(run), model_labels(run)
    return [
        from_box_list(said.images[x.name]["boxes"])
        if x.name in said.images
        else with_verdicts(labels.get(x.name, NO_BOXES), x.name, said)
        for x in run.records()
    ]


def given_names(run: ModelFolder) -> set[str]:
    """The images whose boxes the model was given to train on."""
    pairs = zip(run.stored_records(), run.labels(), strict=True)
    return {x.name for (x, is_boxed), found in pairs if is_boxed or found.verified.any()}


def verified_names(run: ModelFolder) -> set[str]:
    """The images that a person has boxed, for training or since; those marked as empty too."""
    return given_names(run.first) | load_corrections(run).images.keys()
