"""What gives bad labels away when there are no true boxes, from the files of a run alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..runs.evidence import read_evidence
from ..runs.folder import ModelFolder
from ..structures.boxes import NO_BOXES, ScoredBoxes, area_xyxy, inside_xyxy, iou_xyxy
from ..structures.records import ImageRecord
from ..utils.spool import Spool

FILLING_SHARE = 0.6  # A box over this share of the image fills most of it.
_PART_INSIDE = 0.8  # A part lies this much inside its box,
_PART_AREA = 0.5  # and has at most this share of its area.
_APART = 0.3  # Separate objects share at most this much of the smaller one.


@dataclass(frozen=True)
class TagSigns:
    """What is known of one tag's labels on one image.

    Attributes:
        label: the class.
        boxes: how many labels it has.
        objects: how many separate objects the labels and the seed boxes suggest.
        fill: the share of the image that its largest label covers.
        crowd: the most separate, smaller boxes that any one label holds (box in box).
        score: the detector's top score for the class.
        steadiness: the mean IoU of the seed boxes, and of the detector's top box, with their
            nearest label. Where the ways of boxing an image differ, its labels are often wrong.
    """

    label: int
    boxes: int
    objects: int
    fill: float
    crowd: int
    score: float
    steadiness: float


@dataclass(frozen=True)
class ImageSigns:
    """
    Attributes:
        tags: of each class that the image is tagged or labelled with.
        untagged: for the other classes, the detector's top score, or the held-out evidence that
            the class is there, if that is stronger and training heeded it.
    """

    record: ImageRecord
    tags: list[TagSigns]
    untagged: dict[int, float]


def count_separate(boxes: np.ndarray) -> int:
    """How many of the (N, 4) boxes can be taken, smallest first, with none on top of another."""
    if len(boxes) < 2:  # Most are so, and this runs for every label of a set.
        return len(boxes)
    boxes = boxes[np.argsort(area_xyxy(boxes), kind="stable")]
    kept: list[int] = []
    for row, clashes in enumerate((inside_xyxy(boxes, boxes) > _APART).T.tolist()):
        if not any(clashes[x] for x in kept):
            kept.append(row)
    return len(kept)


def _largest_crowd(labels: np.ndarray, others: np.ndarray) -> int:
    inside = inside_xyxy(others, labels) >= _PART_INSIDE
    smaller = area_xyxy(others)[:, None] <= _PART_AREA * area_xyxy(labels)
    return max((count_separate(others[parts]) for parts in (inside & smaller).T), default=0)


def _tag_signs(record: ImageRecord, label: int, score: float, *sets: ScoredBoxes) -> TagSigns:
    """`sets` are the image's labels, top boxes and seed boxes."""
    labels, top, seeds = (found.boxes[found.classes == label] for found in sets)
    others = np.concatenate([top, seeds])
    nearest = iou_xyxy(others, labels).max(axis=1, initial=0)
    return TagSigns(
        label=label,
        boxes=len(labels),
        objects=max(len(labels), count_separate(np.concatenate([labels, others]))),
        fill=float(area_xyxy(labels).max(initial=0)) / (record.width * record.height),
        crowd=_largest_crowd(labels, others),
        score=score,
        steadiness=float(nearest.mean()) if len(others) else 1.0,
    )


def read_signs(run: ModelFolder) -> Sequence[ImageSigns]:
    """The signs of every training image, in the order of `run.records()`."""
    records, peaks, labels = run.records(), run.peaks(), run.labels()
    nothing = [NO_BOXES] * len(records)
    tops = run.top_boxes(run.results()["stages"][-1]["name"]) or nothing
    seeds = run.seeds().boxes if run.has_seeds() else nothing
    evidence = read_evidence(run)
    signs: Spool[ImageSigns] = Spool()
    for index, record in enumerate(records):
        scores = dict(peaks[index].scores)
        sets = labels[index].sure(), tops[index], seeds[index].sure()
        own = set(record.tags).difference(record.latent_tags)  # A group's frame may well be empty.
        shown = sorted({*own, *sets[0].classes.tolist()})
        tags = [_tag_signs(record, label, scores.pop(label, 0.0), *sets) for label in shown]
        if evidence:
            heeded = evidence.present[index] | evidence.unknown[index]
            for label in sorted(set(np.flatnonzero(heeded).tolist()).difference(shown)):
                scores[label] = max(scores.get(label, 0.0), float(evidence.doubts[index, label]))
        signs.append(ImageSigns(record, tags, untagged=scores))
    return signs
