"""A user's folder of pictures, joined with its tags."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SpdlError
from ..files import file_digest
from ..passes import map_threads
from .formats.detect import discover_labels, read_labels
from .formats.labels import Label, Labels
from .formats.table import TableOptions
from .names import PictureIndex, class_key, class_spellings, picture_id
from .pictures import UnreadablePicture, displayed_size, find_pictures, read_picture
from .records import Record, TaggedSet

MAX_CLASSES = 2000
Skipped = list[dict[str, str]]  # Of {"file", "reason"}.


@dataclass
class TaggedFolder:
    root: Path
    classes: list[str]
    records: list[Record]
    skipped: Skipped
    unmentioned: int
    notes: list[str]

    @property
    def negatives(self) -> int:
        return sum(not record["tags"] for record in self.records)

    def class_counts(self) -> dict[str, int]:
        counts = Counter(tag for record in self.records for tag in record["tags"])
        return {name: counts[index] for index, name in enumerate(self.classes)}

    def training_set(self) -> TaggedSet:
        """Copies of a picture pool their tags, so that it is never its own negative."""
        tags = defaultdict(set)
        for record in self.records:
            tags[record["digest"]].update(record["tags"])
        records = [{**record, "tags": sorted(tags[record["digest"]])} for record in self.records]
        return TaggedSet(self.classes, records)


def open_pictures(root: Path, names: Sequence[str]) -> tuple[list[Record], Skipped]:
    """A record for each picture that decodes, and the reason for each that does not."""
    shared_ids = Counter(map(picture_id, names))

    def inspect(name: str) -> Record:
        path = root / name
        if not name.isprintable() and name != name.encode(errors="replace").decode():
            return {"file": ascii(name), "reason": "its name is not valid Unicode; rename it"}
        try:
            width, height = displayed_size(path)
            read_picture(path, at_least=32)
        except UnreadablePicture as error:
            return {"file": name, "reason": error.reason}
        return {
            "file_name": str(path.absolute()),
            "name": name,
            "image_id": picture_id(name) if shared_ids[picture_id(name)] == 1 else name,
            "width": width,
            "height": height,
            "digest": file_digest(path),
        }

    results = list(map_threads(inspect, names, "Reading pictures"))
    return [r for r in results if "reason" not in r], [r for r in results if "reason" in r]


def list_pictures(root: Path) -> list[str]:
    if not (pictures := find_pictures(root)):
        raise SpdlError(f"{root} holds no pictures (JPEG, PNG, WebP, TIFF, BMP, GIF or AVIF).")
    return pictures


def match_labels(
    root: Path, pictures: Sequence[str], labels: Labels
) -> tuple[dict[str, list[Label]], Skipped]:
    """The labels of each picture on disk, and the names that lead to no one picture."""
    matched: dict[str, list[Label]] = {}
    skipped = []
    for name, found in PictureIndex(root, pictures).match(labels.pictures).items():
        if len(found) == 1:
            matched.setdefault(found[0], []).extend(labels.pictures[name])
        else:
            reason = f"could be {' or '.join(found[:3])}" if found else "no such picture"
            skipped.append({"file": name, "reason": reason})
    if not matched:
        example = f" It lists '{skipped[0]['file']}': {skipped[0]['reason']}." if skipped else ""
        raise SpdlError(
            f"{labels.source} names none of the pictures in {root}, such as '{pictures[0]}'."
            + example
        )
    return matched, skipped


def read_tagged_folder(
    root: Path, tags: Path | None = None, options: TableOptions | None = None
) -> TaggedFolder:
    options = options or TableOptions()
    pictures = list_pictures(root)
    labels = read_labels(tags, options) if tags else discover_labels(root, pictures, options)
    if labels.kind == "folders" and not labels.pictures:
        raise SpdlError(
            f"No tags were found in {root}. Sort the pictures into a folder per class, or give "
            "a file of tags with --tags."
        )
    matched, skipped = match_labels(root, pictures, labels)
    spellings = class_spellings(label.name for found in matched.values() for label in found)
    if len(spellings) > MAX_CLASSES:
        raise SpdlError(
            f"{labels.source} has {len(spellings)} classes; the limit is {MAX_CLASSES}. "
            "Was the right column read? See --tag-column."
        )
    records, unreadable = open_pictures(root, sorted(matched))
    shown = [
        {class_key(label.name) for label in matched[record["name"]] if not label.difficult} - {""}
        for record in records
    ]
    index = {key: number for number, key in enumerate(sorted(set().union(*shown)))}
    if not index:
        first = f" {unreadable[0]['file']}: {unreadable[0]['reason']}." if unreadable else ""
        raise SpdlError(f"{labels.source} gives no readable picture a tag.{first}")
    for record, keys in zip(records, shown, strict=True):
        record["tags"] = sorted(index[key] for key in keys)
    return TaggedFolder(
        root=root,
        classes=[spellings[key] for key in index],
        records=records,
        skipped=skipped + unreadable,
        unmentioned=len(pictures) - len(matched),
        notes=[f"Tags come from {labels.source} ({labels.kind}).", *labels.notes],
    )
