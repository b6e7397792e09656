"""Giving a detector the looks of the objects that it has just trained on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from ..data.source import ImageSource
from ..methods.scorer import Scorer, map_scorers
from ..modeling.meta_arch import SpdlDetector
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord

_MOST_OF_A_CLASS = 4  # In one image.


def choose_objects(labels: Mapping[int, ScoredBoxes], count: int) -> dict[int, list[int]]:
    """By image, rows of its sure boxes, `count` in all. Classes take turns, and so do images."""
    by_class: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for index in np.random.default_rng(0).permutation(list(labels)).tolist():
        classes = labels[index].sure().classes
        for label in np.unique(classes).tolist():
            rows = np.flatnonzero(classes == label)[:_MOST_OF_A_CLASS].tolist()
            by_class[label] += [(turn, index, row) for turn, row in enumerate(rows)]
    ranked = [
        (place, index, row)
        for own in by_class.values()
        for place, (_, index, row) in enumerate(sorted(own, key=lambda x: x[0]))
    ]
    chosen = defaultdict(list)
    for _, index, row in sorted(ranked)[:count]:
        chosen[index].append(row)
    return chosen


def remember_objects(
    model: SpdlDetector,
    source: ImageSource,
    samples: Sequence[ImageRecord],
    labels: Mapping[int, ScoredBoxes],
) -> None:
    """`labels` are by index into `samples`. All ranks call this."""
    if model.familiarity is None:
        return
    if not (chosen := choose_objects(labels, len(model.familiarity.looks))):
        return
    records = [samples[index] for index in chosen]
    objects = [labels[index].sure()[np.array(rows)] for index, rows in chosen.items()]

    @torch.no_grad()
    def look(indices: list[int], scorer: Scorer) -> list[np.ndarray]:
        boxes = scorer.to_input([objects[index].boxes for index in indices])
        return [
            model.looks(scorer.batch.only(row), boxes[row])[: len(objects[index])].cpu().numpy()
            for row, index in enumerate(indices)
        ]

    looks = np.concatenate(list(map_scorers(model, source, records, look, "Looks")))
    images = np.unique([record.fold_key for record in records], return_inverse=True)[1]
    classes = np.concatenate([x.classes for x in objects])
    model.familiarity.remember(
        *map(torch.from_numpy, (looks, classes, images.repeat(list(map(len, objects)))))
    )
