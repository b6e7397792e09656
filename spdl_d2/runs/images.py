"""A run's images: how each is stored, and whether its file is still the one that the run saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..readers.ground_truth import GroundTruth
from ..readers.images import UnreadableImage, displayed_size
from ..readers.names import image_id
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord, Statement, TaggedSet
from ..structures.verdicts import BoxVerdicts
from ..utils.files import file_digest
from ..utils.threads import read_ahead


@dataclass(frozen=True)
class Peaks:
    """What the final detector sees in one training image, by class index, tagged or not.

    Attributes:
        scores: the top score of each class that scores at all.
        boxes: the xyxy box that has that score. A run may lack them.
    """

    scores: dict[int, float]
    boxes: dict[int, list[float]]


def to_entry(record: ImageRecord) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "name": record.name,
        "file_name": record.file_name,
        "image_id": record.image_id,
        "digest": record.digest,
        "width": record.width,
        "height": record.height,
        "tags": list(record.tags),
    }
    if record.unknown:
        entry["unknown"] = list(record.unknown)
    if record.settled:
        entry["settled"] = list(record.settled)
    if record.group:
        entry |= {"group": record.group, "shares_tags": record.shares_tags}
    if record.model_labelled:
        entry["model_labelled"] = record.model_labelled
    if record.stated:
        entry["stated"] = {"tags": sorted(record.stated.tags), "boxes": record.stated.boxes}
    if record.verdicts:
        entry["verdicts"] = {
            verdict: {name: values.tolist() for name, values in boxes.as_arrays().items()}
            for verdict, boxes in vars(record.verdicts).items()
        }
    return entry


def from_entry(entry: Mapping[str, Any], images: Path | None = None) -> ImageRecord:
    """`images` is the folder that holds the file now, if it has moved."""
    place = Path(entry["file_name"])
    # An image from another folder, as of --untagged, may still be where it was.
    if images and ((images / entry["name"]).is_file() or not place.is_file()):
        place = (images / entry["name"]).absolute()
    verdicts = {key: ScoredBoxes.from_arrays(x) for key, x in entry.get("verdicts", {}).items()}
    stated = entry.get("stated")
    return ImageRecord(
        file_name=str(place),
        name=str(entry["name"]),
        image_id=entry["image_id"] if "image_id" in entry else image_id(entry["name"]),
        width=int(entry["width"]),
        height=int(entry["height"]),
        digest=entry.get("digest", ""),
        tags=[int(tag) for tag in entry["tags"]],
        unknown=tuple(int(label) for label in entry.get("unknown", ())),
        verdicts=BoxVerdicts(**verdicts) if verdicts else None,
        settled=tuple(int(label) for label in entry.get("settled", ())),
        stated=stated and Statement(frozenset(map(int, stated["tags"])), stated["boxes"]),
        group=str(entry.get("group", "")),
        shares_tags=bool(entry.get("shares_tags")),
        model_chances={int(k): float(x) for k, x in entry.get("model_labelled", {}).items()},
    )


@dataclass(frozen=True)
class HeldOut:
    """The images of `--val`, and the true boxes of each."""

    records: list[ImageRecord]
    ground_truth: list[GroundTruth]

    def to_entries(self) -> list[dict[str, Any]]:
        return [
            to_entry(record) | {name: values.tolist() for name, values in vars(truth).items()}
            for record, truth in zip(self.records, self.ground_truth, strict=True)
        ]

    @staticmethod
    def from_entries(entries: Sequence[Mapping[str, Any]]) -> "HeldOut":
        truths = [
            GroundTruth(
                boxes=np.array(entry["boxes"], float).reshape(-1, 4),
                classes=np.array(entry["classes"], int),
                difficult=np.array(entry["difficult"], bool),
                crowd=np.array(entry["crowd"], bool),
            )
            for entry in entries
        ]
        return HeldOut(list(map(from_entry, entries)), truths)


def match_images(earlier: Sequence[ImageRecord], records: Sequence[ImageRecord]) -> dict[int, int]:
    """For each of `records` that an earlier run had too, its index there.

    Images are matched by content, so they may be renamed. Runs that store no digests are matched
    by name and size.
    """
    by_name = {(x.name, x.digest, x.width, x.height): index for index, x in enumerate(earlier)}
    by_digest = {x.digest: index for index, x in enumerate(earlier) if x.digest}
    matches = {}
    for index, x in enumerate(records):
        same_name = by_name.get((x.name, x.digest, x.width, x.height))
        without_digest = by_name.get((x.name, "", x.width, x.height))
        found = [i for i in (same_name, by_digest.get(x.digest), without_digest) if i is not None]
        if found:
            matches[index] = found[0]
    return matches


def has_changed(record: ImageRecord) -> bool:
    """Whether its file is there, but holds another image, which the run's boxes do not fit."""
    if not Path(record.file_name).is_file():
        return False
    try:
        if record.digest:
            return file_digest(record.file_name) != record.digest
        return displayed_size(record.file_name) != (record.width, record.height)
    except (OSError, UnreadableImage):
        return False  # Whoever opens it says that it cannot be read.


def changed_names(records: Sequence[ImageRecord]) -> list[str]:
    """The images for which `has_changed` holds. This reads every file."""
    changes = read_ahead(has_changed, records)
    return [record.name for record, changed in zip(records, changes, strict=True) if changed]


def missing_names(records: Sequence[ImageRecord]) -> list[str]:
    return [record.name for record in records if not Path(record.file_name).is_file()]


def with_digest(record: ImageRecord) -> ImageRecord:
    """Release 0.1 stored none."""
    return replace(record, digest=record.digest or file_digest(record.file_name))


def forgotten_classes(lost: Sequence[ImageRecord], left: TaggedSet) -> list[str]:
    """The classes that the `lost` images show, and none of those that are `left`."""
    in_use = {tag for record in left.records for tag in record.tags}
    return sorted({left.classes[tag] for x in lost for tag in x.tags if tag not in in_use})
