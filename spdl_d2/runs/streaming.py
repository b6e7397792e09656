"""A model's images with their boxes, one at a time, for runs whose labels do not fit in memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..structures.boxes import ScoredBoxes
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
        yield Labelled(record, found, given or (not model.number and bool(found.verified.any())))


def stream_corrected(run: ModelFolder, images: Path | None = None) -> Iterator[Labelled]:
    """Each of the run's images with its corrected boxes, first those of `run.records()`.

    A retrained model's labels lack the images that were away, and repeat corrections that may
    since have been withdrawn. For those images model 0 stands in, and only they are held in memory.

    Args:
        images: the folder that holds the images now, if they have moved.
    """
    said, first = load_corrections(run), {}
    if run.number:
        own = {record.name for record, is_boxed in run.stored_records() if not is_boxed}
        stand_ins = (
            x for x in _labelled(run.first, images) if x.record.name not in own or x.verified
        )
        first = {x.record.name: x for x in stand_ins}

    peaks = {
        record.name: seen
        for model in ((run.first, run) if said.tags else ())
        for (record, _), seen in zip(model.stored_records(), model.peaks(), strict=True)
        if record.name in said.tags
    }

    def uncorrected() -> Iterator[Labelled]:
        for labelled in _labelled(run, images):
            yield first.pop(labelled.record.name, labelled)._replace(record=labelled.record)
        yield from first.values()

    for record, found, verified in uncorrected():
        if entry := said.images.get(record.name):
            yield Labelled(record, from_box_list(entry["boxes"]), True)
        else:
            boxes = with_verdicts(found, record.name, said, peaks.get(record.name))
            yield Labelled(record, boxes, verified)
