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
from .images import Peaks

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


def _without(found: ScoredBoxes, classes: set[int]) -> ScoredBoxes:
    return found[~np.isin(found.classes, list(classes))]


def box_verdicts(verdicts: Sequence[Verdict]) -> BoxVerdicts:
    confirmed = [{"box": x.box, "label": x.to} for x in verdicts if x.to is not None]
    rejected = [{"box": x.box, "label": x.label} for x in verdicts if x.to != x.label]
    return BoxVerdicts(from_box_list(confirmed).plain(), from_box_list(rejected).plain())


def said_absent(decisions: Sequence[TagDecision]) -> set[int]:
    """The classes whose tag is wrong, or is not missing."""
    return {x.label for x in decisions if x.accepted == (x.problem == "wrong")} - said_present(
        decisions
    )


def said_present(decisions: Sequence[TagDecision]) -> set[int]:
    """The classes whose tag is missing, or belongs in the place of a wrong one."""
    added = (x.label if x.problem == "missing" else x.instead for x in decisions if x.accepted)
    return {label for label in added if label is not None}


def _replacements(decisions: Sequence[TagDecision]) -> dict[int, int]:
    """For each wrong tag, the class that belongs in its place, if there is one."""
    return {x.label: x.instead for x in decisions if x.accepted and x.instead is not None}


def standing_verdicts(name: str, said: Corrections) -> list[Verdict]:
    """An image's verdicts, of which those that a later answer on its tags overruled follow that."""
    decisions = said.tags.get(name, [])
    absent, instead = said_absent(decisions), _replacements(decisions)
    return [
        x._replace(to=instead.get(x.to)) if x.before_tag and x.to in absent else x
        for x in said.verdicts.get(name, [])
    ]


def corrected_record(record: ImageRecord, said: Corrections, first_new_class: int) -> ImageRecord:
    """One of model 0's records, as it is known now.

    Args:
        first_new_class: the number of model 0's classes. The tags say nothing of later ones.
    """
    if entry := said.images.get(record.name):
        return with_boxes(record, from_box_list(entry["boxes"]))
    verdicts, decisions = standing_verdicts(record.name, said), said.tags.get(record.name, [])
    new_classes = range(first_new_class, len(said.classes))
    if record.verified is not None or not (verdicts or decisions or new_classes):
        return record
    removed, added = said_absent(decisions), said_present(decisions)
    tags = (set(record.tags) - removed) | added | {x.to for x in verdicts if x.to is not None}
    unknown = {*record.unknown, *new_classes} - tags - {x.label for x in decisions}
    judged = record.verdicts  # Those of the run that this one continues.
    if judged:
        judged = replace(judged, confirmed=_without(judged.confirmed, removed))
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


def _with_tag_decisions(
    found: ScoredBoxes, decisions: Sequence[TagDecision], peaks: Peaks | None
) -> ScoredBoxes:
    """A new tag takes the boxes of the one that it replaces, or else the model's top box."""
    parts = [kept := _without(found, said_absent(decisions))]
    for label in sorted(said_present(decisions) - set(kept.sure().classes.tolist())):
        replaced = [x for x, instead in _replacements(decisions).items() if instead == label]
        if len(own := found[np.isin(found.classes, replaced)].sure()):
            parts.append(replace(own, classes=np.full(len(own), label)))
        elif peaks and (seen := [x for x in (label, *replaced) if x in peaks.boxes]):
            parts.append(ScoredBoxes(peaks.boxes[seen[0]], [label], [peaks.scores.get(label, 0)]))
    return ScoredBoxes.join(parts)


def with_verdicts(
    found: ScoredBoxes, name: str, said: Corrections, peaks: Peaks | None
) -> ScoredBoxes:
    """A model's labels of an image, after what was said of its tags and of single boxes.

    Args:
        peaks: what the model sees in the image. It matters only if a tag was decided.
    """
    if decisions := said.tags.get(name):
        found = _with_tag_decisions(found, decisions, peaks)
    if not said.verdicts.get(name):
        return found
    verdicts = box_verdicts(standing_verdicts(name, said))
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
    pairs = zip(run.records(), run.peaks(), strict=True)
    return [
        from_box_list(said.images[x.name]["boxes"])
        if x.name in said.images
        else with_verdicts(labels.get(x.name, NO_BOXES), x.name, said, peaks)
        for x, peaks in pairs
    ]


def given_names(run: ModelFolder) -> set[str]:
    """The images whose boxes the model was given to train on."""
    pairs = zip(run.stored_records(), run.labels(), strict=True)
    return {x.name for (x, is_boxed), found in pairs if is_boxed or found.verified.any()}


def verified_names(run: ModelFolder) -> set[str]:
    """The images that a person has boxed, for training or since; those marked as empty too."""
    return given_names(run.first) | load_corrections(run).images.keys()
