"""Bursts, events and clips: groups of frames that have their tags in common."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..errors import SpdlError
from ..structures.records import ImageRecord
from .classes import cached_key
from .formats.labels import EVERY_CLASS, Labels
from .names import ImageIndex, quoted


def keep_groups_whole(labels: Labels, held_out: ImageIndex) -> set[str]:
    """Drop the images whose group has frames among the `held_out` ones, and return them."""
    spanning = {
        group
        for name, group in labels.groups.items()
        if name not in labels.images and (name in labels.held_out or held_out.find(name))
    }
    if not (names := [name for name in labels.images if labels.groups.get(name) in spanning]):
        return set()
    fact = (
        f"{len(names)} image(s) belong to groups that have frames in another split, such as "
        f"{quoted([labels.groups[names[0]]])}."
    )
    advice = "If groups in different folders share a name, give --group-column a second column."
    if len(names) == len(labels.images):
        raise SpdlError(f"In {labels.source}, all {fact} Split them by group. {advice}")
    labels.drop(names)
    labels.notes.append(f"{fact} They are left out, or scores would be too high. {advice}")
    return set(names)


def with_groups(
    records: Sequence[ImageRecord], labels: Labels, classes: Sequence[str]
) -> list[ImageRecord]:
    """Each image with its group, and with the tags of all the frames that it shares them with.

    What a row says to be absent in its own image stays so.
    """
    records = [replace(x, group=labels.groups.get(x.name, x.group)) for x in records]
    sizes = Counter(record.group for record in records)
    tags: dict[str, set[int]] = defaultdict(set)
    unknown: dict[str, set[int]] = defaultdict(set)
    for record in (x for x in records if x.name in labels.shared):
        tags[record.group].update(record.tags)
        unknown[record.group].update(record.unknown)

    def pooled(record: ImageRecord) -> ImageRecord:
        absent = labels.absent.get(record.name, set())
        if EVERY_CLASS in absent and not record.tags:
            return record
        shown, unsure = (
            {x for x in said[record.group] if cached_key(classes[x]) not in absent}.union(own)
            for said, own in ((tags, record.tags), (unknown, record.unknown))
        )
        return replace(
            record, tags=sorted(shown), unknown=tuple(sorted(unsure - shown)), shares_tags=True
        )

    return [pooled(x) if x.name in labels.shared and sizes[x.group] > 1 else x for x in records]


def note_on_groups(records: Sequence[ImageRecord]) -> list[str]:
    if not (groups := Counter(record.group for record in records if record.latent_tags)):
        return []
    return [
        f"{groups.total()} images have the tags of their {len(groups)} group(s). Training finds "
        "out which of them show the classes."
    ]
