"""A video's tracks, by which each object counts once, and what the video shows in all."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..inference.draw import TRACK_ID
from ..inference.tracking import Tracker
from ..structures.boxes import ScoredBoxes
from .labelled import LabelledImage

_SHORTEST_SECONDS = 0.2  # A shorter track is more often a flicker of the detector than an object.


def tracked(frames: Iterable[LabelledImage]) -> Iterator[LabelledImage]:
    """One video's frames, with a track's id for every box."""
    tracker = Tracker()
    for frame in frames:
        assert frame.time is not None
        arrays = frame.boxes.as_arrays() | {TRACK_ID: tracker(frame.boxes, frame.time)}
        yield replace(frame, boxes=ScoredBoxes.from_arrays(arrays))


@dataclass
class Sighting:
    """What one video shows of one class.

    Attributes:
        first, last: the seconds of the first and the last frame that show it.
        most_at_once: the most boxes in one frame.
        best: the frame that has its highest score, which is `best_score`.
        objects: for each track that counts, the score and the number of its best frame.
    """

    first: float
    last: float
    best: LabelledImage
    best_score: float = 0
    most_at_once: int = 0
    objects: dict[int, tuple[float, int]] = field(default_factory=dict)


def sightings(frames: Iterable[LabelledImage]) -> dict[int, Sighting]:
    """By class index, from one video's tracked frames."""
    seen: dict[int, Sighting] = {}
    lengths, times = Counter[int](), array("d")
    for frame in frames:
        assert frame.time is not None and frame.frame is not None
        found, ids = frame.boxes, frame.track_ids.tolist()
        lengths.update(ids)
        times.append(frame.time)
        at_once = Counter(labels := found.classes.tolist())
        for label, score, track in zip(labels, found.scores.tolist(), ids, strict=True):
            sighting = seen.setdefault(label, Sighting(frame.time, frame.time, frame))
            sighting.last = frame.time
            sighting.most_at_once = max(sighting.most_at_once, at_once[label])
            if score > sighting.best_score:
                sighting.best, sighting.best_score = frame, score
            if track not in sighting.objects or score > sighting.objects[track][0]:
                sighting.objects[track] = score, frame.frame
    # From the frames' own times, since a header's rate may be that of the clock.
    interval = np.median(np.diff(times)) if len(times) > 1 else 0
    for sighting in seen.values():
        longest_first = sorted(sighting.objects, key=lambda track: -lengths[track])
        for track in longest_first[sighting.most_at_once :]:  # So many there certainly are.
            if round(lengths[track] * interval, 2) < _SHORTEST_SECONDS:
                del sighting.objects[track]
    return dict(sorted(seen.items()))
