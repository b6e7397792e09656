"""A user's folder of images, joined with its tags."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import SpdlError
from ..utils.files import file_digest
from ..utils.threads import map_threads
from .formats.detect import discover_labels, read_labels
from .formats.labels import Label, Labels
from .formats.table import TableOptions
from .images import UnreadableImage, displayed_size, find_images, read_image
from .names import ImageIndex, class_key, class_spellings, image_id
from .records import ImageRecord, TaggedSet

MAX_CLASSES = 2000
Skipped = list[dict[str, str]]  # Of {"file", "reason"}.


@dataclass
class TaggedFolder:
    root: Path
    classes: list[str]
    records: list[ImageRecord]
    skipped: Skipped
    unmentioned: int
    notes: list[str]

    @property
    def negatives(self) -> int:
        return sum(not record.tags for record in self.records)

    def class_counts(self) -> dict[str, int]:
        counts = Counter(tag for record in self.records for tag in record.tags)
        return {name: counts[index] for index, name in enumerate(self.classes)}

    def training_set(self) -> TaggedSet:
        """Copies of an image pool their tags, so that it is never its own negative."""
        tags: dict[str, set[int]] = defaultdict(set)
        for record in self.records:
            tags[record.digest].update(record.tags)
        records = [replace(record, tags=sorted(tags[record.digest])) for record in self.records]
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
    return [r for r in results if isinstance(r, ImageRecord)], [
        r for r in results if isinstance(r, dict)
    ]


def list_images(root: Path) -> list[str]:
    if not (images := find_images(root)):
        raise SpdlError(f"{root} holds no images (JPEG, PNG, WebP, TIFF, BMP, GIF or AVIF).")
    return images


def match_labels(
    root: Path, images: Sequence[str], labels: Labels
) -> tuple[dict[str, list[Label]], Skipped]:
    """The labels of each image on disk, and the names that lead to no one image."""
    matched: dict[str, list[Label]] = {}
    skipped = []
    for name, found in ImageIndex(root, images).match(labels.images).items():
        if len(found) == 1:
            matched.setdefault(found[0], []).extend(labels.images[name])
        else:
            reason = f"could be {' or '.join(found[:3])}" if found else "no such image"
            skipped.append({"file": name, "reason": reason})
    if not matched:
        example = f" It lists '{skipped[0]['file']}': {skipped[0]['reason']}." if skipped else ""
        raise SpdlError(
            f"{labels.source} names none of the images in {root}, such as '{images[0]}'." + example
        )
    return matched, skipped


def read_tagged_folder(
    root: Path, tags: Path | None = None, options: TableOptions | None = None
) -> TaggedFolder:
    options = options or TableOptions()
    images = list_images(root)
    labels = read_labels(tags, options) if tags else discover_labels(root, images, options)
    if labels.kind == "folders" and not labels.images:
        raise SpdlError(
            f"No tags were found in {root}. Sort the images into a folder per class, or give "
            "a file of tags with --tags."
        )
    matched, skipped = match_labels(root, images, labels)
    spellings = class_spellings(label.name for found in matched.values() for label in found)
    if len(spellings) > MAX_CLASSES:
        raise SpdlError(
            f"{labels.source} has {len(spellings)} classes; the limit is {MAX_CLASSES}. "
            "Was the right column read? See --tag-column."
        )
    records, unreadable = open_images(root, sorted(matched))
    shown = [
        {class_key(label.name) for label in matched[record.name] if not label.difficult} - {""}
        for record in records
    ]
    index = {key: number for number, key in enumerate(sorted(set().union(*shown)))}
    if not index:
        first = f" {unreadable[0]['file']}: {unreadable[0]['reason']}." if unreadable else ""
        raise SpdlError(f"{labels.source} gives no readable image a tag.{first}")
    records = [
        replace(record, tags=sorted(index[key] for key in keys))
        for record, keys in zip(records, shown, strict=True)
    ]
    return TaggedFolder(
        root=root,
        classes=[spellings[key] for key in index],
        records=records,
        skipped=skipped + unreadable,
        unmentioned=len(images) - len(matched),
        notes=[f"Tags come from {labels.source} ({labels.kind}).", *labels.notes],
    )
