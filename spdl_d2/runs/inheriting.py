"""Adding new images, tags and boxes to all that an earlier run knows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from ..errors import SpdlError
from ..readers.names import class_key, quoted
from ..structures.records import ImageRecord, TaggedSet
from .corrections import corrected_images, former_names
from .folder import ModelFolder
from .images import (
    HeldOut,
    changed_names,
    forgotten_classes,
    match_images,
    missing_names,
    with_digest,
)
from .restating import restated, statement_of


def _under_free_names(
    earlier: Sequence[ImageRecord], others: Sequence[ImageRecord]
) -> list[ImageRecord]:
    """`earlier`, where one whose name or id `others` have goes under the name of its folder."""

    def keys(record: ImageRecord) -> set[str]:
        return {record.name.casefold(), str(record.image_id).casefold()}

    theirs = {key for record in others for key in keys(record)}
    taken, renamed = theirs | {key for record in earlier for key in keys(record)}, []
    for record in earlier:
        if keys(record) & theirs:
            above = Path(record.file_name).parts[: -len(PurePosixPath(record.name).parts)]
            folder = above[-1] if len(above) > 1 else "earlier"
            names = (f"{folder}{f'-{x}' if x > 1 else ''}/{record.name}" for x in count(1))
            name = next(x for x in names if x.casefold() not in taken)
            record = replace(record, name=name, image_id=name)
            taken |= keys(record)
        renamed.append(record)
    return renamed


def _notes_on_corrections(
    again: Sequence[tuple[ImageRecord, ImageRecord]], place: Path
) -> list[str]:
    """`again` has each image that is given again, as it was read and as it is trained on."""
    kept = [
        record.name
        for given, record in again
        if record.verified is not given.verified or record.settled or record.verdicts
    ]
    return [f"{len(kept)} images keep their boxes and corrections from {place}."] if kept else []


@dataclass(frozen=True)
class Inheritance:
    """What an earlier model knows of its images.

    Attributes:
        known: its classes and images, with every correction applied.
        former_names: the class that each name stood for before it was renamed.
    """

    origin: ModelFolder
    known: TaggedSet
    former_names: Mapping[str, int]

    @staticmethod
    def of(origin: ModelFolder, images: Path | None = None) -> "Inheritance":
        """`images` is the folder that holds its images now, if they have moved."""
        told, known = origin.first.stated_tags(), corrected_images(origin, images)
        known.records = [
            replace(record, stated=statement_of(given, told.get(given.name, ())))
            for record, given in zip(known.records, origin.first.records(), strict=True)
        ]
        return Inheritance(origin, known, former_names(origin))

    def added_to(
        self, new: TaggedSet, *, incomplete: bool = False, only_new: bool = False
    ) -> tuple[TaggedSet, list[str]]:
        """The set to train on, and what to tell the user of it.

        Args:
            new: its classes begin with the known ones.
            incomplete: whether a class that `new` leaves out of an image is unknown there.
            only_new: True leaves out the earlier images that are not among `new`.
        """
        new = self._under_present_names(new)
        place, added = self.origin.first.path, range(len(self.known.classes), len(new.classes))
        # Nobody has looked for the added classes in the earlier images.
        earlier = [replace(x, unknown=(*x.unknown, *added)) for x in self.known.records]
        matches = match_images(earlier, new.records)
        in_use = {tag for record in new.records for tag in record.tags}
        classes = set(range(len(new.classes)))
        records = [
            restated(earlier[matches[index]], record, classes, in_use, incomplete)
            if index in matches
            else record
            for index, record in enumerate(new.records)
        ]
        notes = _notes_on_corrections([(new.records[x], records[x]) for x in matches], place)
        found_again = set(matches.values())
        rest = [x for index, x in enumerate(earlier) if index not in found_again and not only_new]
        lost = {*missing_names(rest), *changed_names(rest)}
        usable = [with_digest(x) for x in rest if x.name not in lost]
        # Both sets may count their events from 1.
        clashing = {x.group for x in records} - {"", *(earlier[x].group for x in found_again)}
        usable = [
            replace(x, group=f"{place.name}/{x.group}") if x.group in clashing else x
            for x in usable
        ]
        images = TaggedSet(new.classes, records + _under_free_names(usable, records))
        if usable:
            notes += [f"{len(usable)} more images, with their tags and boxes, come from {place}."]
        if lost:
            notes += [self._judge_loss([x for x in rest if x.name in lost], images)]
        return images, notes

    def _under_present_names(self, new: TaggedSet) -> TaggedSet:
        """`new`, in which a class that only has a former name of a known one is that one."""
        former = {class_key(name): label for name, label in self.former_names.items()}
        classes, ids = list(self.known.classes), list(range(len(self.known.classes)))
        for name in new.classes[len(classes) :]:
            ids.append(former.get(class_key(name), len(classes)))
            classes += [] if class_key(name) in former else [name]
        if len(classes) == len(new.classes):
            return new

        def renamed(record: ImageRecord) -> ImageRecord:
            tags, boxes = {ids[x] for x in record.tags}, record.verified
            unknown = {ids[x] for x in record.unknown} - tags
            if boxes is not None:
                boxes = replace(boxes, classes=np.array(ids)[boxes.classes])
            if stated := record.stated:
                stated = stated._replace(tags=frozenset(ids[x] for x in stated.tags))
            record = replace(record, tags=sorted(tags), unknown=tuple(sorted(unknown)))
            chances = {ids[label]: x for label, x in record.model_chances.items()}
            return replace(record, verified=boxes, stated=stated, model_chances=chances)

        return TaggedSet(classes, list(map(renamed, new.records)))

    def _judge_loss(self, lost: Sequence[ImageRecord], left: TaggedSet) -> str:
        """A warning, or an error if training on what is `left` would forget what the run knew."""
        forgotten = forgotten_classes(lost, left)
        fact = (
            f"{len(lost)} of the {len(self.known.records)} images of {self.origin.first.path} are "
            f"gone or have changed, such as {lost[0].file_name}."
        )
        if not forgotten and 2 * len(lost) <= len(self.known.records):
            return f"Warning: {fact} They are left out."
        cost = f" Without them, the detector would forget {quoted(forgotten, 5)}." * bool(forgotten)
        raise SpdlError(
            f"{fact}{cost} If they have moved, give their folder with --from-images. To train "
            "without them, add --only-new."
        )


def joined_held_out(
    new: HeldOut | None, earlier: HeldOut | None, trained_on: Sequence[ImageRecord]
) -> HeldOut | None:
    """The new validation images, and the earlier ones that are neither those nor `trained_on`."""
    new = new or HeldOut([], [])
    earlier = earlier or HeldOut([], [])
    taken = {record.digest for record in (*new.records, *trained_on)}
    kept = [index for index, record in enumerate(earlier.records) if record.digest not in taken]
    records = _under_free_names([earlier.records[index] for index in kept], new.records)
    truths = new.ground_truth + [earlier.ground_truth[index] for index in kept]
    has_objects = any(not truth.difficult.all() for truth in truths)
    return HeldOut(new.records + records, truths) if has_objects else None
