"""Counts: a row for each image, video or event, with the number of objects of each class."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from pathlib import Path

import numpy as np

from ...readers.formats.cells import as_cell
from ...readers.images import capture_time
from ...utils.spool import Spool
from ...utils.threads import read_ahead
from ..folder import ExportFolder
from ..labelled import LabelledImage, LabelledSet
from ..tracks import sightings

FILE = "counts.csv"
_CAPTURED, _AT_LIMIT = "captured", "at_limit"


@dataclass(frozen=True)
class _Row:
    """It stands for so many `images`. Its `group` is a video, or a training image's group."""

    name: str
    counts: list[int]
    at_limit: bool
    captured: str = ""
    images: int = 1
    group: str = ""


def _of_video(
    labelled: LabelledSet, name: str, frames: Sequence[LabelledImage], at_once: bool
) -> _Row:
    counts = [0] * len(labelled.classes)
    for label, seen in sightings(frames).items():
        counts[label] = seen.most_at_once if at_once else len(seen.objects)
    at_limit = any(frame.at_limit for frame in frames)
    return _Row(name, counts, at_limit, labelled.videos[name].capture_time, len(frames), name)


def _rows(labelled: LabelledSet, at_once: bool) -> Iterator[_Row]:
    """In a video, tracks are counted, or with `at_once` the most boxes in one frame."""

    def of_image(image: LabelledImage) -> _Row:
        counts = np.bincount(image.boxes.classes, minlength=len(labelled.classes)).tolist()
        captured = capture_time(image.file) if image.file else ""
        return _Row(image.name, counts, image.at_limit, captured, group=image.group)

    for name, images in groupby(labelled.images(), lambda image: image.video):
        if name is None:
            yield from read_ahead(of_image, images)
        else:
            yield _of_video(labelled, name, Spool(images), at_once)


def _events(rows: Iterable[_Row], gap: float) -> list[_Row]:
    """A row for each group, and for each series of one folder's photos without a longer `gap`."""
    events: dict[tuple[bool, str], _Row] = {}
    series, folder, last = "", None, datetime.min
    # One folder's photos are taken to be of one camera, and so of one clock.
    for row in sorted(rows, key=lambda x: (Path(x.name).parent, x.captured, x.name)):
        name = row.group or row.name
        if row.captured and not row.group:
            time = datetime.fromisoformat(row.captured).replace(tzinfo=None)
            if folder != Path(name).parent or (time - last).total_seconds() > gap:
                series = name
            name, folder, last = series, Path(name).parent, time
        if earlier := events.get(key := (bool(row.group), name)):
            row = replace(
                row,
                counts=list(map(max, earlier.counts, row.counts)),
                at_limit=earlier.at_limit or row.at_limit,
                captured=earlier.captured or row.captured,
                images=earlier.images + row.images,
            )
        events[key] = replace(row, name=name)
    return list(events.values())


def write(folder: ExportFolder, labelled: LabelledSet, event_gap: float | None = None) -> None:
    """With `event_gap`, in seconds, a row is an event, and counts the most seen at once."""
    by_event = event_gap is not None
    rows: Sequence[_Row] = Spool(_rows(labelled, at_once=by_event))
    if event_gap is not None:
        rows = _events(rows, event_gap)
    first = ["event", "images"] if by_event else ["image"]
    last = [key for key in (_CAPTURED, _AT_LIMIT) if any(getattr(row, key) for row in rows)]
    names = [f"{x} (class)" if x in (*first, _CAPTURED, _AT_LIMIT) else x for x in labelled.classes]
    with folder.open_text(FILE) as file:
        table = csv.writer(file)
        table.writerow([*first, *map(as_cell, names), *last])
        for row in rows:
            ending = {_CAPTURED: row.captured, _AT_LIMIT: int(row.at_limit)}
            start = [as_cell(row.name), row.images][: len(first)]
            table.writerow([*start, *row.counts, *(ending[key] for key in last)])
