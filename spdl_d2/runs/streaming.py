"""A model's images with their boxes, one at a time, for runs whose labels do not fit in memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..structures.records import ImageRecord
from .corrections import from_box_list, load_corrections, with_verdicts
from .folder import ModelFolder


class Labelled(NamedTuple):
    """`verified` says whether a person boxed the image. The `record` holds no given boxes."""

    record: ImageRecord
    boxes: ScoredBoxes
    verified: bool


def _labelled(model: ModelFolder, images: Path | None = None) -> Iterator[Labelled]:
    for (record, given), found in zip(model.stored_records(images), model.labels(), strict=True):
        yield Labelled(record, found, given)


def stream_corrected(run: ModelFolder, images: Path | None = None) -> Iterator[Labelled]:
    """What `records`, `corrected_labels` and `verified_names` say, image by image.

    Only the boxes that a person gave or corrected are held in memory.

    Args:
        images: the folder that holds the images now, if they have moved.
    """
    said = load_corrections(run)
    # A retrained model repeats corrections that may since have been withdrawn, so for those images
    # model 0 stands in. It also knows which images were boxed from the start.
    first: dict[str, Labelled] = {}
    if is_retrained := run.number > 0:
        repeated = {x.record.name for x in _labelled(run) if x.verified}
        for x in _labelled(run.first):
            if x.record.name in repeated or x.verified or x.boxes.verified.any():
                first[x.record.name] = x
    peaks = run.peaks() if said.tags else None
    for row, labelled in enumerate(_labelled(run, images)):
        record, found, given = labelled
        if entry := said.images.get(record.name):
            yield Labelled(record, from_box_list(entry["boxes"]), True)
            continue
        origin = first.get(record.name) if is_retrained else labelled
        if given:
            found = origin.boxes if origin else NO_BOXES
        verified = origin is not None and (origin.verified or bool(origin.boxes.verified.any()))
        seen = peaks[row] if peaks and record.name in said.tags else None
        yield Labelled(record, with_verdicts(found, record.name, said, seen), verified)
