"""A user's folder of images, joined with its tags and with any boxes given for training."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import SpdlError
from ..structures.records import ImageRecord, TaggedSet
from ..utils.files import file_digest
from ..utils.threads import map_threads
from .classes import cached_key, drop_words_for_nothing, list_classes, order_beside
from .discovery import discover
from .formats.keywords import read_keywords
from .formats.labels import Labels, Request, Skipped
from .formats.options import TagOptions, as_names
from .given_boxes import add_given_boxes, drop_image_attributes
from .images import UnreadableImage, displayed_size, find_images, images_in, read_image
from .listing import Listing, list_folder
from .names import ImageIndex, class_key, image_id, quoted
from .sources import add_backgrounds, read_named
from .splits import Split, choose_split, note_on_mixed_splits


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
    """

    root: Path
    classes: list[str]
    records: list[ImageRecord]
    skipped: Skipped
    unmentioned: int
    notes: list[str]
    labels: Labels = field(repr=False)

    @property
    def negatives(self) -> int:
        return sum(not record.tags for record in self.records)

    def class_counts(self) -> dict[str, int]:
        """The number of images of each class that has any."""
        counts = Counter(tag for record in self.records for tag in record.tags)
        return {name: counts[index] for index, name in enumerate(self.classes) if counts[index]}

    def training_set(self) -> TaggedSet:
        """Copies of an image pool their tags, so that it is never its own negative."""
        tags: dict[str, set[int]] = defaultdict(set)
        for record in self.records:
            tags[record.digest].update(record.tags)
        records = [
            replace(record, tags=sorted(tags[record.digest])) if record.verified is None else record
            for record in self.records
        ]
        return TaggedSet(self.classes, records)


def open_images(root: Path, names: Sequence[str]) -> tuple[list[ImageRecord], Skipped]:
    """A record for each image that decodes, and the reason for each that does not."""
    shared_ids = Counter(map(image_id, names))

    def inspect(name: str) -> ImageRecord | dict[str, str]:
        path = root / name
        if not name.isprintable() and name != name.encode(errors="replace").decode():
            return {"file": ascii(name), "reason": "its name is not valid Unicode; rename it"}
        try:
            width, height = displayed_size(path)
            read_image(path, at_least=32)
        except UnreadableImage as error:
            return {"file": name, "reason": error.reason}
        return ImageRecord(
            file_name=str(path.absolute()),
            name=name,
            image_id=image_id(name) if shared_ids[image_id(name)] == 1 else name,
            width=width,
            height=height,
            digest=file_digest(path),
        )

    results = list(map_threads(inspect, names, "Reading images"))
    records = [result for result in results if isinstance(result, ImageRecord)]
    return records, [result for result in results if isinstance(result, dict)]


def list_images(root: Path) -> list[str]:
    """Sorted relative paths of the images under `root`, of which there must be some."""
    if not (images := find_images(root)):
        raise SpdlError(f"{root} holds no images (JPEG, PNG, WebP, TIFF, BMP, GIF or AVIF).")
    return images


def _read_tags(
    listing: Listing, tags: Path | None, request: Request, given: Labels | None
) -> Labels:
    """They list no image if there are no tags but those of the `given` boxes."""
    if request.options.keywords:
        if tags:
            raise SpdlError("Give either --tags or --keywords, not both.")
        return read_keywords(request)
    labels: Labels | None
    if tags:
        labels = read_named(tags, request, request.options.split)
    else:
        labels = discover(listing, request, given.files if given else ())
    if labels:
        add_backgrounds(labels, request.index.names)
        return labels
    if given:
        return Labels(given.source, given.kind, classes=given.classes)
    advice = (
        "Sort the images into a folder per class, give a file of tags with --tags, or read the "
        "images' own keywords with --keywords."
    )
    of_split = f" for the split '{request.options.split}'" if request.options.split else ""
    raise SpdlError(
        " ".join([f"No tags were found in {listing.root}{of_split}.", advice, *listing.notes()])
    )


def _read_given(boxes: Path, request: Request, split: Split) -> Labels:
    """The boxes of the split's images, with a note on all others."""
    given = read_named(boxes, request)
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
        for name in held_out:
            del given.images[name]
    return given


def _without_other_splits(skipped: Skipped, root: Path, images: list[str], split: Split) -> Skipped:
    if not skipped or len(split.images) == len(images):
        return skipped
    others = ImageIndex(root, sorted(set(images) - set(split.images)))

    def is_held_out(name: str) -> bool:
        return bool(others.find(name) or others.find(name.rpartition("/")[2]))

    return [x for x in skipped if x["reason"] != "no such image" or not is_held_out(x["file"])]


def _note_on_unused_boxes(labels: Labels, given: Labels | None) -> list[str]:
    unused = [
        name
        for name, found in labels.images.items()
        if any(label.shape for label in found) and not (given and name in given.images)
    ]
    if not unused:
        return []
    return [
        f"{labels.source} also has boxes for {len(unused)} image(s). They are not used: only "
        f"their classes are. To train on them, pass --boxes {labels.source}."
    ]


def _tag_names(labels: Labels, record: ImageRecord) -> list[str]:
    found = labels.images.get(record.name, ())
    return [label.name for label in found if not label.difficult and cached_key(label.name)]


def _list_classes(
    records: Sequence[ImageRecord],
    labels: Labels,
    given: Labels | None,
    known_classes: Sequence[str],
    root: Path,
) -> list[str]:
    used = [name for record in records for name in _tag_names(labels, record)]
    if given:
        used += [label.name for x in records for label in given.images.get(x.name, ())]
    if not (keys := set(map(cached_key, used)) - {""}):
        raise SpdlError(
            " ".join([f"{labels.source} gives no readable image a tag.", *labels.notes])
        )
    declared = labels.classes
    if not declared:
        beside = labels.source if labels.source.is_dir() else labels.source.parent
        declared, notes = order_beside([beside, root], keys)
        labels.notes += notes
    declared = [*declared, *(given.classes if given else ())]
    return list_classes(known_classes, declared, used, labels.source)


def _with_tags(
    records: Sequence[ImageRecord], labels: Labels, classes: Sequence[str]
) -> list[ImageRecord]:
    ids = {class_key(name): number for number, name in enumerate(classes)}
    return [
        replace(record, tags=sorted({ids[cached_key(name)] for name in _tag_names(labels, record)}))
        for record in records
    ]


def read_tagged_folder(
    root: Path,
    tags: Path | None = None,
    options: TagOptions | None = None,
    *,
    boxes: Path | None = None,
    known_classes: Sequence[str] = (),
) -> TaggedFolder:
    """Read a folder of images with their tags.

    Args:
        root: the folder of images, or the root of a download.
        tags: a label file or a folder of them. By default they are looked for under `root`.
        options: the choices that settle how the tags are read.
        boxes: a file or folder with all the boxes of some images. Without it, no record has any.
        known_classes: the classes of an earlier run, which keep their ids.
    """
    options = options or TagOptions()
    if not root.is_dir():
        raise SpdlError(f"{root} is not a folder. Give the folder that holds the images.")
    listing = list_folder(root)
    images = images_in(listing) or list_images(root)
    split = choose_split(listing, images, tags, options.split)
    given = None
    if boxes:  # The flags about columns describe the file of tags.
        box_options = replace(options, split=None) if boxes == tags else TagOptions()
        request = Request(ImageIndex(root, images), box_options, for_boxes=True)
        given = _read_given(boxes, request, split)
    labels = _read_tags(listing, tags, Request(ImageIndex(root, split.images), options), given)
    if options.split not in (None, "all") and not (split.note or labels.split):
        raise SpdlError(f"No split '{options.split}' was found in {root} or in {labels.source}.")

    sources = [labels, given] if given else [labels]
    labels.notes += drop_words_for_nothing(sources, [*as_names(options.keep_tags), *known_classes])
    if given and labels.images:
        drop_image_attributes(given, labels)
    mentioned = sorted({name for source in sources for name in source.images})
    records, unreadable = open_images(root, mentioned)
    if unreadable and not records:
        raise SpdlError(
            f"{labels.source} gives no readable image a tag. "
            f"{unreadable[0]['file']}: {unreadable[0]['reason']}."
        )
    classes = _list_classes(records, labels, given, known_classes, root)
    records = _with_tags(records, labels, classes)

    notes = [f"Tags come from {labels.source} ({labels.kind}).", *labels.notes]
    notes += [split.note] if split.note else note_on_mixed_splits(mentioned)
    notes += listing.notes() + _note_on_unused_boxes(labels, given)
    skipped = _without_other_splits(labels.skipped, root, images, split) + unreadable
    if given:
        records, box_notes = add_given_boxes(records, given, labels, classes)
        notes += [note for note in box_notes if note not in notes]
        skipped += given.skipped if given.source != labels.source else []
    unmentioned = len(split.images) - len(mentioned)
    return TaggedFolder(root, classes, records, skipped, unmentioned, notes, labels)
