"""A model's classes, its training images, and their boxes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import SpdlError
from ...structures.boxes import ScoredBoxes
from ...structures.records import ImageRecord
from ...utils.files import read_json
from ...utils.spool import Spool
from ..images import Peaks, from_entry, to_entry
from ..migrations import FORMAT
from .files import StoredFiles
from .names import (
    CLASSES,
    IMAGES,
    LABELS,
    RETRAINED,
    SAMPLES,
    STATED_TAGS,
    VIDEO_FRAMES,
)


class LabelFiles(StoredFiles):
    def classes(self) -> list[str]:
        with self.parsing(CLASSES):
            names = self.read(CLASSES)["names"]
            if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
                raise TypeError("'names' is not a list of names")
            return names

    def thresholds(self) -> list[float]:
        """Each class's default lowest score."""
        with self.parsing(CLASSES):
            stored = self.read(CLASSES)
            if len(stored["thresholds"]) != len(stored["names"]):
                raise ValueError("there is not one threshold for each class")
            return [float(value) for value in stored["thresholds"]]

    def write_classes(self, names: Sequence[str], thresholds: Sequence[float]) -> None:
        self.write(CLASSES, {"names": list(names), "thresholds": list(thresholds)}, indent=1)

    def has_records(self) -> bool:
        """False for a folder that was stripped to its weights, config and classes."""
        return self.has(IMAGES)

    def _image_entries(self) -> Sequence[dict[str, Any]]:
        """Each is spooled as it is parsed. `ijson` could not read paths that are not UTF-8."""
        entries: Spool[dict[str, Any]] = Spool()

        def spooled(found: dict[str, Any]) -> dict[str, Any] | None:
            if "file_name" not in found:
                return found
            entries.append(found)
            return None

        with self.parsing(IMAGES):
            content = self._versioned(IMAGES, read_json(self.path / IMAGES, spooled))
            if len(content["pictures"]) != len(entries):
                raise KeyError("file_name")
        return entries

    def _in_this_run(self, record: ImageRecord) -> ImageRecord:
        """A video's frame goes with its run, if that is moved or copied."""
        ending = Path(record.file_name).parts[-3:] if record.group else ()
        if ending[:1] != (VIDEO_FRAMES,):
            return record
        here = self.path.absolute()
        place = Path(here.parents[1] if here.parent.name == RETRAINED else here, *ending)
        return replace(record, file_name=str(place)) if place.is_file() else record

    def stored_records(self, images: Path | None = None) -> Iterator[tuple[ImageRecord, bool]]:
        """`records()` one by one and without given boxes, and whether each had any given."""
        entries, class_count = self._image_entries(), len(self.classes())
        with self.parsing(IMAGES):
            if not entries:
                raise ValueError("it has no image")
            for entry in entries:
                record = self._in_this_run(from_entry(entry, images))
                if not all(0 <= tag < class_count for tag in record.tags):
                    raise ValueError("it has a tag that is not a class")
                yield record, bool(entry.get("verified"))

    def records(self, images: Path | None = None) -> list[ImageRecord]:
        """The training images, with their tags and the boxes that were given for them.

        Args:
            images: the folder that holds them now, if they have moved.
        """
        stored = list(self.stored_records(images))
        records = [record for record, _ in stored]
        boxed = [index for index, (_, is_boxed) in enumerate(stored) if is_boxed]
        labels = self.labels() if boxed else []
        for index in boxed:
            given = labels[index][labels[index].verified].plain("verified", "ignore")
            records[index] = replace(records[index], verified=given)
        if images and not any((images / record.name).is_file() for record in records):
            raise SpdlError(
                f"{images} holds none of the images of {self.path}, such as '{records[0].name}'."
            )
        return records

    def stated_tags(self) -> dict[str, list[int]]:
        """By name, the stated tags of its boxed images, as release 0.3 stored them."""
        with self.parsing(STATED_TAGS):
            stored = self.read(STATED_TAGS)["tags"] if self.has(STATED_TAGS) else {}
            return {name: list(map(int, tags)) for name, tags in stored.items()}

    def peaks(self) -> Sequence[Peaks]:
        with self.parsing(IMAGES):
            return Spool(
                Peaks(
                    {int(label): float(x) for label, x in entry["scores"].items()},
                    {int(label): list(x) for label, x in entry.get("top_boxes", {}).items()},
                )
                for entry in self._image_entries()
            )

    def write_records(self, records: Sequence[ImageRecord], peaks: Iterable[Peaks]) -> None:
        entries = (
            to_entry(record)
            | {"verified": record.verified is not None, "scores": x.scores, "top_boxes": x.boxes}
            for record, x in zip(records, peaks, strict=True)
        )
        self.write_lists(IMAGES, {"format": FORMAT}, {"pictures": entries})

    def _boxes_of_every_image(self, name: str) -> Sequence[ScoredBoxes]:
        found = self.read_boxes(name)
        seen = {label for boxes in found for label in boxes.classes.tolist()}
        count, labels = len(self._image_entries()), range(len(self.classes()))
        with self.parsing(name):
            if len(found) != count or not seen.issubset(labels):
                raise ValueError(f"its images or classes are not those of {IMAGES} and {CLASSES}")
        return found

    def labels(self) -> Sequence[ScoredBoxes]:
        """The model's boxes for each training image, or the given ones. See `corrected_labels`."""
        return self._boxes_of_every_image(LABELS)

    def write_labels(
        self, records: Sequence[ImageRecord], labels: Iterable[ScoredBoxes], classes: Sequence[str]
    ) -> None:
        self.write_boxes(LABELS, records, labels, classes)

    def samples(self) -> Sequence[ScoredBoxes] | None:
        """DISC's last samples."""
        return self._boxes_of_every_image(SAMPLES) if self.has(SAMPLES) else None

    def write_samples(
        self, records: Sequence[ImageRecord], found: Iterable[ScoredBoxes], classes: Sequence[str]
    ) -> None:
        self.write_boxes(SAMPLES, records, found, classes)
