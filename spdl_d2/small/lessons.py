"""What the small detector learns from, and its input's size."""

from collections.abc import Sequence

import numpy as np

from ..inference.detector import load_detector
from ..runs.folder import ModelFolder
from ..structures.boxes import ScoredBoxes, area_xyxy
from ..structures.records import ImageRecord
from ..utils.passes import map_network
from ..utils.spool import Spool

_IGNORED_SHARE = 0.5  # Of its threshold: a detection above that is at least no background.
SIDE_UNIT = 32
_SMALLEST_SIDE, _LARGEST_SIDE = 256, 640
# At the chosen size, all but this share of the objects are so many pixels across.
_SMALL_OBJECTS, _OBJECT_SIDE = 0.25, 32


def teacher_labels(teacher: ModelFolder, records: Sequence[ImageRecord]) -> Sequence[ScoredBoxes]:
    """The teacher's labels, and its detections of the classes of which an image says nothing."""
    untagged = [record for record in records if record.unknown]
    if not untagged:
        return teacher.labels()
    detector = load_detector(teacher)
    thresholds = np.array(detector.thresholds)

    def detect(record: ImageRecord) -> ScoredBoxes:
        found = ScoredBoxes.from_instances(detector.detect_file(record.file_name))
        shares = found.scores / thresholds[found.classes]
        is_new = np.isin(found.classes, record.unknown) & (shares >= _IGNORED_SHARE)
        return found.with_fields(ignore=shares < 1)[is_new]

    detections = iter(map_network(detect, untagged, "Untagged images", detector.model.device))

    def completed(record: ImageRecord, labels: ScoredBoxes) -> ScoredBoxes:
        if not record.unknown:
            return labels
        found = next(detections)
        return ScoredBoxes.join([labels, found[~np.isin(found.classes, labels.classes)]])

    return Spool(map(completed, records, teacher.labels()))


def choose_side(records: Sequence[ImageRecord], labels: Sequence[ScoredBoxes]) -> int:
    """The smallest input in which most objects cover a few cells of the feature map."""
    shares = [area_xyxy(x.sure().boxes / y.scale) for x, y in zip(labels, records, strict=True)]
    side = _OBJECT_SIDE / np.sqrt(np.quantile(np.concatenate(shares), _SMALL_OBJECTS))
    return int(np.clip(round(side / SIDE_UNIT) * SIDE_UNIT, _SMALLEST_SIDE, _LARGEST_SIDE))
