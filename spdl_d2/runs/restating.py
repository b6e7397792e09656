"""An image that is given again: what the new files change of all that a run knows of it.

A correction overruled what the files said then. So it holds against files that still say the
same, and gives way to those that say something new.
"""

from collections.abc import Collection, Set
from dataclasses import replace

from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord, Statement
from ..structures.verdicts import BoxVerdicts
from ..utils.files import value_digest


def _digest(boxes: ScoredBoxes | None) -> str:
    if boxes is None:
        return ""
    corners = boxes.boxes.astype(float).round(2).tolist()  # As a run stores them.
    return value_digest([corners, boxes.classes.tolist(), boxes.ignore.tolist()])


def statement_of(record: ImageRecord, further_tags: Collection[int] = ()) -> Statement:
    """What the files said of an image. `further_tags` are those that its boxes overruled."""
    # Without a stored statement, each decision is taken to have gone against the files.
    tags = frozenset(record.tags) ^ frozenset(record.settled) | frozenset(further_tags)
    return record.stated or Statement(tags, _digest(record.verified))


def restated(
    old: ImageRecord, new: ImageRecord, classes: Set[int], in_use: Set[int], incomplete: bool
) -> ImageRecord:
    """
    Args:
        old: the image as the run knows it, with its corrections.
        new: the image as the new files have it.
        classes: all of the new run's.
        in_use: those that the new files use anywhere. They cannot take away any other tag.
        incomplete: whether a class that the new files leave out of an image is unknown there.
    """
    if not new.group and new.verified is not None:  # As when a frame comes back from a tool.
        new = replace(new, group=old.group)
    before, now = statement_of(old), statement_of(new)
    if new.verified is not None:
        boxes = _digest(new.verified)
        is_corrected = old.verified is not None and before.boxes == boxes != _digest(old.verified)
        kept = replace(new, tags=old.tags, unknown=old.unknown, verified=old.verified)
        return replace(kept if is_corrected else new, stated=now._replace(boxes=boxes))

    spoken = set(in_use) - set(new.unknown)
    if incomplete and new.tags:  # An image with no tag at all, as of --untagged, says nothing.
        spoken = set(in_use) | (classes - set(old.tags))
    # A model's answer never replaces a person's.
    spoken -= new.model_labelled.keys() - {*old.unknown, *old.model_labelled}
    stated = Statement((now.tags & spoken) | (before.tags - spoken), before.boxes)
    decided = set(old.settled) if old.verified is None else set(classes) - set(old.unknown)
    changed = now.tags ^ before.tags if old.verified is None else now.tags - before.tags
    confirmed = old.verdicts.confirmed.classes.tolist() if old.verdicts else ()
    spoken -= {*(decided - changed), *confirmed}

    tags = spoken.intersection(new.tags) | (set(old.tags) - spoken)
    unknown = spoken.intersection(new.unknown) | (set(old.unknown) - spoken)
    record = replace(new, tags=sorted(tags), unknown=tuple(sorted(unknown)), stated=stated)
    chances = {label: x for label, x in old.model_labelled.items() if label not in spoken}
    chances |= {k: x for k, x in new.model_labelled.items() if k in spoken or k in unknown}
    record = replace(record, model_chances=chances)
    if not spoken:
        record = replace(record, group=new.group or old.group, shares_tags=old.shares_tags)
    if old.verified is not None and tags == set(old.tags):
        return replace(record, verified=old.verified)
    verdicts = old.verdicts
    if old.verified is not None:  # Its boxes hold, but they are no longer all of its objects.
        verdicts = BoxVerdicts(confirmed=old.verified.with_fields(verified=True))
    settled = (x for x in decided - unknown if (x in tags) == (x in old.tags))
    return replace(record, verdicts=verdicts, settled=tuple(sorted(settled)))
