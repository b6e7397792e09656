"""Following objects through a video, so that each counts once, and what a video shows in all."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..inference.draw import TRACK_ID
from ..structures.boxes import ScoredBoxes
from .labelled import LabelledImage

_LOST_SECONDS = 2.0  # An object that is not detected for this long comes back as a new one.
_FEWEST_LOST_FRAMES = 2
_FARTHEST_STEP = 1.0  # How far an object may be from where it is expected, in its own diagonals.
_SHORTEST_SECONDS = 0.2  # A shorter track is more often a flicker of the detector than an object.


def _corner_distances(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """(F, E) for xyxy boxes: the mean distance of their corners, in their mean diagonal.

    Unlike IoU, it still tells near from far when frames are skipped and boxes no longer overlap.
    """
    steps = np.linalg.norm((found[:, None] - expected).reshape(len(found), -1, 2, 2), axis=3)
    a, b = (np.linalg.norm(x[:, 2:] - x[:, :2], axis=1) for x in (found, expected))
    return steps.sum(axis=2) / np.maximum(a[:, None] + b, 1)


def tracked(frames: Iterable[LabelledImage], rate: float) -> Iterator[LabelledImage]:
    """One video's frames, of which `rate` make a second, with a track's id for every box."""
    import norfair  # Slow to import.

    patience = max(_FEWEST_LOST_FRAMES, round(_LOST_SECONDS * rate))
    tracker = norfair.Tracker(
        "iou", _FARTHEST_STEP, patience, initialization_delay=0, past_detections_length=0
    )
    # Its constructor takes a function only for one pair at a time, which is slow in a crowd.
    tracker.distance_function = norfair.VectorizedDistance(_corner_distances)
    for frame in frames:
        found = frame.boxes
        detections = [
            norfair.Detection(box.reshape(2, 2).astype(float), data=(frame.frame, row), label=label)
            for row, (box, label) in enumerate(
                zip(found.boxes, found.classes.tolist(), strict=True)
            )
        ]
        ids = np.zeros(len(found), int)
        # A detection earns a track `period` frames of life, so that even a new one bridges a gap.
        for track in tracker.update(detections, period=patience):
            number, row = track.last_detection.data
            if number == frame.frame:
                ids[row] = track.id
        boxes = ScoredBoxes.from_arrays(found.as_arrays() | {TRACK_ID: ids})
        yield replace(frame, boxes=boxes)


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


def sightings(frames: Iterable[LabelledImage], rate: float) -> dict[int, Sighting]:
    """By class index, from one video's tracked frames, of which `rate` make a second."""
    seen: dict[int, Sighting] = {}
    lengths = Counter[int]()
    for frame in frames:
        assert frame.time is not None and frame.frame is not None
        found, ids = frame.boxes, frame.track_ids.tolist()
        lengths.update(ids)
        at_once = Counter(labels := found.classes.tolist())
        for label, score, track in zip(labels, found.scores.tolist(), ids, strict=True):
            sighting = seen.setdefault(label, Sighting(frame.time, frame.time, frame))
            sighting.last = frame.time
            sighting.most_at_once = max(sighting.most_at_once, at_once[label])
            if score > sighting.best_score:
                sighting.best, sighting.best_score = frame, score
            if track not in sighting.objects or score > sighting.objects[track][0]:
                sighting.objects[track] = score, frame.frame
    fewest_frames = math.ceil(_SHORTEST_SECONDS * rate)
    for sighting in seen.values():
        longest_first = sorted(sighting.objects, key=lambda track: -lengths[track])
        for track in longest_first[sighting.most_at_once :]:  # So many there certainly are.
            if lengths[track] < fewest_frames:
                del sighting.objects[track]
    return dict(sorted(seen.items()))
