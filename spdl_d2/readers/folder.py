"""A user's folder of images, joined with its tags and with any boxes given for training."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import SpdlError
from ..structures.records import ImageRecord, TaggedSet
from .class_names import ClassNames, add_unmentioned, with_names_first, with_untold_unknown
from .classes import cached_key, list_classes, order_beside
from .clips import Clips, drop_stray_videos, pass_to_frames, videos_in
from .discovery import read_tags
from .formats.labels import Labels, Request, Skipped
from .formats.mask_images import name_regions
from .formats.options import TagOptions, as_names
from .formats.shapes import has_area
from .given_boxes import add_given_boxes, drop_image_attributes, latest, read_given
from .groups import keep_groups_whole, note_on_groups, with_groups
from .images import images_in
from .listing import list_folder
from .masks import without_masks
from .meaning import interpret, unknown_classes
from .names import ImageIndex, class_key, is_video, quoted
from .opening import list_images as list_images
from .opening import note_on_unread_pages
from .opening import open_images as open_images
from .splits import Split, choose_split, in_folders, note_on_mixed_splits
from .unread import refuse_lost_classes, unread_files
from .untagged import list_untagged, read_untagged

Place = str | os.PathLike[str]
Places = Place | Sequence[Place] | None  # None, one or several files or folders.


@dataclass
class TaggedFolder:
    """What was read from a folder.

    Attributes:
        root: the folder.
        classes: by id. A class that a file declares, or an earlier run had, may have no image.
        records: the images that can be used.
        skipped: the files and entries that cannot, each with its reason.
        unmentioned: the number of images that no label mentions.
        notes: which files and columns were used, and each choice that was made.
        labels: the tags as they were read, with any boxes that lie unused beside them.
        clips: keeps the files of the videos' frames.
        warnings: of the model that tagged the images, if one did.
    """

    root: Path
    classes: list[str]
    records: list[ImageRecord]
    skipped: Skipped
    unmentioned: int
    notes: list[str]
    labels: Labels = field(repr=False)
    clips: Clips | None = field(default=None, repr=False)
    warnings: list[str] = field(default_factory=list)

    @property
    def negatives(self) -> int:
        return sum(record.is_negative for record in self.records)

    def class_counts(self) -> dict[str, int]:
        """The number of images of each class that has any."""
        return self._by_name(Counter(tag for record in self.records for tag in record.tags))

    def unknown_counts(self) -> dict[str, int]:
        """The number of images in which a class is unknown, for each class that has any."""
        return self._by_name(Counter(x for record in self.records for x in record.unknown))

    def _by_name(self, counts: Counter[int]) -> dict[str, int]:
        return {name: counts[index] for index, name in enumerate(self.classes) if counts[index]}

    def training_set(self) -> TaggedSet:
        """Copies of an image pool what is known of them, so that it is never its own negative."""
        tags: dict[str, set[int]] = defaultdict(set)
        for record in self.records:
            tags[record.digest].update(set(record.tags).difference(record.latent_tags))

        def pooled(record: ImageRecord) -> ImageRecord:
            shown = tags[record.digest].union(record.tags)
            unknown = tuple(number for number in record.unknown if number not in shown)
            return replace(record, tags=sorted(shown), unknown=unknown)

        records = [pooled(x) if x.verified is None else x for x in self.records]
        return TaggedSet(self.classes, records)


def _paths(places: Places) -> list[Path]:
    several = [places] if isinstance(places, str | os.PathLike) else places or ()
    return list(dict.fromkeys(Path(place) for place in several if place))


def _without_other_splits(skipped: Skipped, others: ImageIndex) -> Skipped:
    def is_held_out(name: str) -> bool:
        return bool(others.find(name) or others.find(name.rpartition("/")[2]))

    return [x for x in skipped if x["reason"] != "no such image" or not is_held_out(x["file"])]


def _note_on_unused_boxes(labels: Labels, given: Labels | None) -> list[str]:
    unused = [
        name
        for name, found in labels.images.items()
        if any(has_area(label.shape) for label in found) and not (given and name in given.images)
    ]
    if not unused or labels.predicted:
        return []
    return [
        f"{labels.source} also has boxes for {len(unused)} image(s). They are not used: only "
        f"their classes are. To train on them, pass --boxes {labels.source}."
    ]


def _note_on_masks(masks: Sequence[str]) -> list[str]:
    advice = "To train on their boxes, pass their folder to --boxes."
    return [f"{len(masks)} file(s) are masks: {quoted(masks, 3)}. {advice}"] if masks else []


def _tag_names(labels: Labels, record: ImageRecord) -> list[str]:
    found = labels.images.get(record.name, ())
    return [label.name for label in found if not label.difficult and cached_key(label.name)]


def _list_classes(
    records: Sequence[ImageRecord],
    labels: Labels,
    given: Labels | None,
    known_classes: Sequence[str],
    root: Path,
    names: Sequence[str],
) -> list[str]:
    used = [name for record in records for name in _tag_names(labels, record)]
    if given:
        used += [label.name for x in records for label in given.images.get(x.name, ())]
    if not (keys := set(map(cached_key, used)) - {""}) and not names:
        raise SpdlError(
            " ".join([f"{labels.source} gives no readable image a tag.", *labels.notes])
        )
    declared = labels.classes
    if not declared:
        beside = labels.source if labels.source.is_dir() else labels.source.parent
        declared, notes = order_beside([beside, root], keys)
        labels.notes += notes
    declared = [*declared, *(given.classes if given else ())]
    classes = list_classes(known_classes, declared, used, labels.source)
    return with_names_first(known_classes, names, classes)


def _with_tags(
    records: Sequence[ImageRecord], labels: Labels, classes: Sequence[str], incomplete: bool
) -> list[ImageRecord]:
    ids = {class_key(name): number for number, name in enumerate(classes)}

    def tagged(record: ImageRecord) -> ImageRecord:
        tags = {ids[cached_key(name)] for name in _tag_names(labels, record)}
        unknown = unknown_classes(labels, record.name, ids, incomplete) - tags
        chances = {
            ids[key]: x for key, x in labels.chances.get(record.name, {}).items() if key in ids
        }
        return replace(
            record, tags=sorted(tags), unknown=tuple(sorted(unknown)), model_chances=chances
        )

    return list(map(tagged, records))


def read_tagged_folder(
    root: Path,
    tags: Places = None,
    options: TagOptions | None = None,
    *,
    boxes: Places = None,
    untagged: Places = None,
    known_classes: Sequence[str] = (),
    val: Place | None = None,
    scored: Collection[str] = (),
    frames: Path | None = None,
    names: ClassNames | None = None,
) -> TaggedFolder:
    """Read a folder of images with their tags.

    Args:
        root: the folder of images, or the root of a download.
        tags: label files, or folders of them. By default they are looked for under `root`.
        options: the choices that settle how the tags are read.
        boxes: files or folders with all the boxes of some images. Without any, no record has boxes.
        untagged: folders of images of which nothing is known. Their records come last.
        known_classes: the classes of an earlier run, which keep their ids.
        val: the folder of validation images. It stays out if it lies within one of the others.
        scored: the digests of the validation images. None of the untagged images is one of them.
        frames: the folder for the frames of videos. By default they last as long as the result.
        names: further classes. They are unknown wherever the tags are silent, and the images that
            no tag mentions are kept.
    """
    options, tag_files, untagged_folders = options or TagOptions(), _paths(tags), _paths(untagged)
    if not root.is_dir():
        raise SpdlError(f"{root} is not a folder. Give the folder that holds the images.")
    if tag_files and options.keywords:
        raise SpdlError("Give either --tags or --keywords, not both.")
    named = list(names.descriptions) if names else []
    listing = list_folder(root)
    kept, files = as_names(options.keep_tags), images_in(listing)
    clips, videos = Clips(frames, options.frames_per_clip), videos_in(listing)
    images = sorted(without_masks(root, files, kept) + videos) or list_images(root, kept)
    apart = in_folders(root, images, untagged_folders)
    sources: Sequence[Path | None] = tag_files or [None]
    in_val = in_folders(root, images, _paths(val))
    splits = {x: choose_split(listing, images, x, options.split).without(in_val) for x in sources}
    split = Split.union(splits.values())
    given_parts = []
    for path in _paths(boxes):  # They name a video's frames, and tags name the video.
        index = ImageIndex(root, clips.in_place_of_videos(root, images))
        request = Request(index, options.for_boxes(path in tag_files), True)
        boxable = replace(split, images=clips.in_place_of_videos(root, split.images))
        given_parts.append(read_given(path, request, boxable))
    given = latest(given_parts) if given_parts else None
    labels = read_tags(listing, splits, options, given, apart, named)
    if (unread := unread_files(listing, files)) and labels.kind == "folders" and labels.images:
        refuse_lost_classes(listing, unread, images, options)
    if labels.kind == "folders":
        drop_stray_videos(labels, files, kept)
    if options.group_column and not labels.groups:
        raise SpdlError(f"{labels.source} names no group under '{options.group_column}'.")
    others = ImageIndex(root, sorted(set(images) - set(split.images)))
    held_out = labels.held_out | (given.held_out - labels.images.keys() if given else set())
    held_out |= keep_groups_whole(labels, others)
    for source in filter(None, (labels, given)):
        source.drop(held_out & source.images.keys())

    read, negative = [labels, given] if given else [labels], as_names(options.negative_tags)
    if given:
        name_regions(given, labels, known_classes)
    labels.notes += interpret(read, [*kept, *known_classes], options.uncertain, negative)
    if given and labels.images:
        drop_image_attributes(given, labels)
    if names:
        add_unmentioned(
            labels, set(split.images) - apart - held_out - set(given.images if given else ())
        )
    boxed_frames = clips.open(root, videos)[0] if given else []
    video_of = {frame.name: frame.group for frame in boxed_frames}
    mentioned = sorted({video_of.get(name, name) for source in read for name in source.images})
    records, unreadable = open_images(root, [name for name in mentioned if not is_video(name)])
    sampled, unplayable = clips.open(root, list(filter(is_video, mentioned)))
    pass_to_frames(labels, sampled, clips.limit)
    records += [x for x in sampled if any(x.name in source.images for source in read)]
    unreadable += unplayable
    if unreadable and not records:
        raise SpdlError(
            f"{labels.source} gives no readable image a tag. "
            f"{unreadable[0]['file']}: {unreadable[0]['reason']}."
        )
    labels.notes += [split.note] if split.note else note_on_mixed_splits(mentioned)
    classes = _list_classes(records, labels, given, known_classes, root, named)
    records = with_groups(_with_tags(records, labels, classes, options.incomplete), labels, classes)
    if names:
        records = with_untold_unknown(records, labels, classes)

    notes = labels.notes + listing.notes() + _note_on_unused_boxes(labels, given)
    notes += [] if given else _note_on_masks(sorted(set(files) - set(images)))
    skipped = _without_other_splits(labels.skipped, others) + unreadable + unread
    if given:
        records, box_notes = add_given_boxes(records, given, labels, classes)
        notes += [note for note in box_notes if note not in notes]
        skipped += given.skipped if given.source != labels.source else []
    used = {*split.images, *(apart - in_val)} - held_out
    unmentioned = len(used) - len(mentioned)
    for place in untagged_folders:
        pool, pool_notes = list_untagged(place, _paths(val), options.split)
        taken = set(images) - used | set(mentioned)
        found, lost = read_untagged(place, pool, len(classes), records, root, taken, clips)
        found = [record for record in found if record.digest not in scored]
        records, skipped = records + found, skipped + lost
        unmentioned -= len(used.intersection(record.group or record.name for record in found))
        notes += [f"{len(found)} untagged image(s) come from {place}.", *pool_notes]
    notes += note_on_groups(records) + note_on_unread_pages(records)
    return TaggedFolder(root, classes, records, skipped, unmentioned, notes, labels, clips)
