"""Adding new images, tags and boxes to all that an earlier run knows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from ..errors import SpdlError
from ..readers.names import class_key, quoted
from ..structures.records import ImageRecord, TaggedSet
from ..structures.verdicts import BoxVerdicts
from ..utils.files import file_digest
from .corrections import corrected_images, former_names, with_boxes
from .folder import ModelFolder
from .images import HeldOut, changed_names, match_images, missing_names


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


@dataclass(frozen=True)
class Inheritance:
    """What an earlier model knows of its images.

    Attributes:
        known: its classes and images, with every correction applied.
        stated: by image name, the tags that it was told, even those that boxes then overruled.
        former_names: the class that each name stood for before it was renamed.
    """

    origin: ModelFolder
    known: TaggedSet
    stated: Mapping[str, Collection[int]]
    former_names: Mapping[str, int]

    @staticmethod
    def of(origin: ModelFolder, images: Path | None = None) -> "Inheritance":
        """`images` is the folder that holds its images now, if they have moved."""
        told = origin.first.stated_tags()
        stated = {x.name: {*x.tags, *told.get(x.name, ())} for x in origin.first.records()}
        return Inheritance(origin, corrected_images(origin, images), stated, former_names(origin))

    def added_to(
        self, new: TaggedSet, *, incomplete: bool = False, only_new: bool = False
    ) -> tuple[TaggedSet, list[str]]:
        """The set to train on, and what to tell the user of it.

        Args:
            new: its classes begin with the known ones.
            incomplete: whether an added class is unknown in the earlier images, and not absent.
            only_new: True leaves out the earlier images that are not among `new`.
        """
        new = self._under_present_names(new)
        earlier, place = self.known.records, self.origin.first.path
        matches = match_images(earlier, new.records)
        in_use = {tag for record in new.records for tag in record.tags}
        records = [
            self._updated(earlier[matches[index]], record, in_use) if index in matches else record
            for index, record in enumerate(new.records)
        ]
        notes = []
        if boxed := [x for x in matches if earlier[matches[x]].verified is not None]:
            kept = [records[x] for x in boxed if new.records[x].verified is None]
            notes += [f"{len(kept)} images keep their boxes and corrections from {place}."]
            if retagged := [record.name for record in kept if record.verified is None]:
                notes += [f"For a new tag of {quoted(retagged, 3)}, the run will find the boxes."]
        found_again = set(matches.values())
        rest = [x for index, x in enumerate(earlier) if index not in found_again and not only_new]
        lost = {*missing_names(rest), *changed_names(rest)}
        added = range(len(self.known.classes), len(new.classes))
        usable = [self._carried(x, added, incomplete) for x in rest if x.name not in lost]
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
            return replace(
                record, tags=sorted(tags), unknown=tuple(sorted(unknown)), verified=boxes
            )

        return TaggedSet(classes, list(map(renamed, new.records)))

    def _updated(self, old: ImageRecord, new: ImageRecord, in_use: set[int]) -> ImageRecord:
        """An image that is given again. The new tags speak only for the classes `in_use`."""
        if new.verified is not None:
            return new
        if old.verified is not None:
            boxed = with_boxes(new, old.verified)
            added = set(new.tags) - set(boxed.tags) - set(self.stated.get(old.name, ()))
            if not added:
                return boxed
            # Its boxes hold, but they are no longer all of its objects.
            verdicts = BoxVerdicts(confirmed=old.verified.with_fields(verified=True))
            return replace(new, tags=sorted({*boxed.tags, *added}), unknown=(), verdicts=verdicts)
        silent = (set(range(len(self.known.classes))) - in_use) | set(new.unknown)
        tags = {*new.tags, *silent.intersection(old.tags)}
        unknown = {x for x in silent if x in old.unknown or x >= len(self.known.classes)}
        if old.verdicts:
            tags |= set(old.verdicts.confirmed.classes.tolist())
        return replace(
            new,
            tags=sorted(tags),
            unknown=tuple(sorted(unknown - tags)),
            verdicts=old.verdicts,
            settled=tuple(x for x in old.settled if (x in tags) == (x in old.tags)),
        )

    def _carried(self, old: ImageRecord, added: range, incomplete: bool) -> ImageRecord:
        """An image that is not given again. Nothing was said of the `added` classes in it."""
        old = replace(old, digest=old.digest or file_digest(old.file_name))
        none_absent = old.unknown and len(old.tags) + len(old.unknown) == len(self.known.classes)
        if old.verified is None and (incomplete or none_absent):
            return replace(old, unknown=(*old.unknown, *added))
        return old

    def _judge_loss(self, lost: Sequence[ImageRecord], left: TaggedSet) -> str:
        """A warning, or an error if training on what is `left` would forget what the run knew."""
        in_use = {tag for record in left.records for tag in record.tags}
        forgotten = sorted({left.classes[x] for y in lost for x in y.tags if x not in in_use})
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
