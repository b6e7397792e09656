"""Following objects from frame to frame, so that each keeps one id."""

from collections import deque
from statistics import median_low

import numpy as np

from ..structures.boxes import ScoredBoxes

_LOST_SECONDS = 2.0  # An object that is not detected for this long comes back as a new one.
_FEWEST_LOST_FRAMES = 2  # Where frames are far apart, it may still be missed in so many.
_RECENT_FRAMES = 15  # These tell how far apart frames usually are.
_FARTHEST_STEP = 1.0  # How far an object may be from where it is expected, in its own diagonals.
_FOR_EVER = 10**9  # In frames, by which Norfair would end a track. We go by time instead.


def _corner_distances(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """(F, E) for xyxy boxes: the mean distance of their corners, in their mean diagonal.

    Unlike IoU, it still tells near from far when frames are skipped and boxes no longer overlap.
    """
    steps = np.linalg.norm((found[:, None] - expected).reshape(len(found), -1, 2, 2), axis=3)
    a, b = (np.linalg.norm(x[:, 2:] - x[:, :2], axis=1) for x in (found, expected))
    return steps.sum(axis=2) / np.maximum(a[:, None] + b, 1)


class Tracker:
    """Gives ids to the boxes of one sequence of frames, which need not be evenly spaced."""

    def __init__(self) -> None:
        import norfair  # Slow to import.

        self._norfair = norfair.Tracker(
            "iou", _FARTHEST_STEP, _FOR_EVER, initialization_delay=0, past_detections_length=0
        )
        # Its constructor takes a function only for one pair at a time, which is slow in a crowd.
        self._norfair.distance_function = norfair.VectorizedDistance(_corner_distances)
        self._times: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._frame = 0

    def _end_lost_tracks(self) -> None:
        interval = median_low(np.diff(self._times)) if len(self._times) > 1 else 0
        earliest = self._times[-1] - interval - max(_LOST_SECONDS, _FEWEST_LOST_FRAMES * interval)
        tracks = self._norfair.tracked_objects
        tracks[:] = [x for x in tracks if x.last_detection.data[0] >= earliest]

    def __call__(self, found: ScoredBoxes, seconds: float) -> np.ndarray:
        """(N,) ids, counted from 1, for the boxes of the next frame, which has this time."""
        from norfair import Detection

        self._times.append(seconds)
        self._end_lost_tracks()
        self._frame += 1
        ids, labels = np.zeros(len(found), int), found.classes.tolist()
        detections = [
            Detection(box.reshape(2, 2), data=(seconds, self._frame, row), label=labels[row])
            for row, box in enumerate(found.boxes.astype(float))
        ]
        for track in self._norfair.update(detections, period=_FOR_EVER):
            _, frame, row = track.last_detection.data
            if frame == self._frame:
                ids[row] = track.id
        return ids
