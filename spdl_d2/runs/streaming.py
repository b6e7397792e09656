"""A model's images with their boxes, one at a time, for runs whose labels do not fit in memory."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import ijson

from ..errors import SpdlError
from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..structures.coco_boxes import from_coco
from ..structures.records import ImageRecord
from .corrections import from_box_list, load_corrections, with_verdicts
from .folder import IMAGES, LABELS, ModelFolder
from .images import from_entry

_ITEMS_AT_A_TIME = 1000


class Labelled(NamedTuple):
    """`verified` says whether a person boxed the image. The `record` holds no given boxes."""

    record: ImageRecord
    boxes: ScoredBoxes
    verified: bool


class _StreamedModel(ModelFolder):
    def _items(self, name: str, key: str, format_key: str) -> Iterator[dict[str, Any]]:
        """Those of the list under `key` in a JSON file, in today's format."""
        path = self.path / name
        try:
            with path.open("rb") as file:
                stored_format = next(ijson.items(file, format_key), None)
                self._migrated(name, {key: []}, stored_format)  # Refuses a format that it lacks.
                file.seek(0)
                items = ijson.items(file, f"{key}.item", use_float=True)
                while batch := list(islice(items, _ITEMS_AT_A_TIME)):
                    yield from self._migrated(name, {key: batch}, stored_format)[key]
        except ijson.JSONError as error:
            raise SpdlError(f"{path} is not valid JSON. Restore it from a copy.") from error
        except OSError as error:
            raise SpdlError(f"Cannot read {path}: {error.strerror}.") from error

    def _records(self, images: Path | None) -> Iterator[tuple[ImageRecord, bool]]:
        with self.parsing(IMAGES):
            for entry in self._items(IMAGES, "pictures", "format"):
                yield from_entry(entry, images), bool(entry.get("verified"))

    def _labels(self) -> Iterator[ScoredBoxes]:
        class_count = len(self.classes())
        with self.parsing(LABELS):
            annotations = self._items(LABELS, "annotations", "info.format")
            following = next(annotations, None)
            for image in self._items(LABELS, "images", "info.format"):
                own = []
                while following and following["image_id"] == image["id"]:
                    own.append(following)
                    following = next(annotations, None)
                (found,) = from_coco({"images": [image], "annotations": own})
                if not all(0 <= label < class_count for label in found.classes.tolist()):
                    raise ValueError("a box has a class that the run lacks")
                yield found
            if following:
                raise ValueError("its boxes are not in the order of its images")

    def labelled(self, images: Path | None = None) -> Iterator[Labelled]:
        """`records()` and `labels()`, with whether each image's boxes were given."""
        with self.parsing(LABELS):
            for (record, given), found in zip(self._records(images), self._labels(), strict=True):
                yield Labelled(record, found, given)


def stream_corrected(run: ModelFolder, images: Path | None = None) -> Iterator[Labelled]:
    """What `records`, `corrected_labels` and `verified_names` say, image by image.

    Only the boxes that a person gave or corrected are held in memory.

    Args:
        images: the folder that holds the images now, if they have moved.
    """
    said, model = load_corrections(run), _StreamedModel(run.path)
    # A retrained model repeats corrections that may since have been withdrawn, so for those images
    # model 0 stands in. It also knows which images were boxed from the start.
    first: dict[str, Labelled] = {}
    if is_retrained := run.number > 0:
        repeated = {x.record.name for x in model.labelled() if x.verified}
        for x in _StreamedModel(run.first.path).labelled():
            if x.record.name in repeated or x.verified or x.boxes.verified.any():
                first[x.record.name] = x
    for labelled in model.labelled(images):
        record, found, given = labelled
        if entry := said.images.get(record.name):
            yield Labelled(record, from_box_list(entry["boxes"]), True)
            continue
        origin = first.get(record.name) if is_retrained else labelled
        if given:
            found = origin.boxes if origin else NO_BOXES
        verified = origin is not None and (origin.verified or bool(origin.boxes.verified.any()))
        yield Labelled(record, with_verdicts(found, record.name, said), verified)
