"""What the small detector learns from, which images it never sees, and its input's size."""

from collections.abc import Sequence

import numpy as np

from ..inference.detector import load_detector
from ..runs.folder import ModelFolder
from ..structures.boxes import ScoredBoxes, area_xyxy
from ..structures.evidence import class_mask
from ..structures.records import ImageRecord, group_numbers
from ..utils.passes import map_network
from ..utils.spool import Spool

_IGNORED_SHARE = 0.5  # Of its threshold: a detection above that is at least no background.
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 60
_MOST_OF_A_CLASS = 0.2  # Of its images are held out, so that a rare class keeps all of them.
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


def hold_out(records: Sequence[ImageRecord], class_count: int) -> list[int]:
    """The indices of the images to keep from training. A person's boxes are too dear for that."""
    tagged = class_mask([record.tags for record in records], class_count)
    spare = (_MOST_OF_A_CLASS * tagged.sum(axis=0)).astype(int)
    wanted, chosen = min(int(_HELD_OUT_SHARE * len(records)), _MOST_HELD_OUT), list[int]()
    groups: dict[int, list[int]] = {}
    for index, first in enumerate(group_numbers(records).tolist()):
        groups.setdefault(first, []).append(index)
    for first in np.random.default_rng(0).permutation(list(groups)).tolist():
        rows = groups[first]  # A group's frames stay on one side.
        is_checked = any(records[x].verified is not None or records[x].verdicts for x in rows)
        counts = tagged[rows].sum(axis=0)
        if len(chosen) + len(rows) <= wanted and not is_checked and (counts <= spare).all():
            spare -= counts
            chosen += rows
    return sorted(chosen)


def choose_side(records: Sequence[ImageRecord], labels: Sequence[ScoredBoxes]) -> int:
    """The smallest input in which most objects cover a few cells of the feature map."""
    shares = [area_xyxy(x.sure().boxes / y.scale) for x, y in zip(labels, records, strict=True)]
    side = _OBJECT_SIDE / np.sqrt(np.quantile(np.concatenate(shares), _SMALL_OBJECTS))
    return int(np.clip(round(side / SIDE_UNIT) * SIDE_UNIT, _SMALLEST_SIDE, _LARGEST_SIDE))
