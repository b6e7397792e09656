"""Scoring a model against tags alone, for `spdl eval` and for `--val` without boxes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SpdlError
from ..evaluation.answers import answers_text, by_group, score_answers, worst_answers
from ..evaluation.trained_on import were_trained_on
from ..inference.predictor import Predictor
from ..readers.folder import Places, read_tagged_folder
from ..readers.formats.options import TagOptions
from ..readers.names import quoted
from ..runs.answers import Answers, keep_answers
from ..runs.folder import ModelFolder
from ..structures.boxes import ScoredBoxes
from ..structures.evidence import class_mask
from ..structures.records import ImageRecord
from ..utils.passes import map_network

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaggedTest:
    """
    Attributes:
        records: the images, with those of their tags that are a model's classes.
        remarks: what was left out as they were read, as keys of the result.
    """

    title: str
    records: list[ImageRecord]
    remarks: dict[str, Any]

    @staticmethod
    def read(
        images: Path,
        tags: Places,
        options: TagOptions,
        classes: Sequence[str],
        former: Mapping[str, int],
    ) -> "TaggedTest":
        """`former` leads from the names that classes once had to their indices."""
        former = {name: label for name, label in former.items() if label < len(classes)}
        read = read_tagged_folder(images, tags, options, known_classes=[*classes, *former])
        own = dict(enumerate([*range(len(classes)), *former.values()]))  # By the numbers read.
        foreign = {x: y for x, y in read.class_counts().items() if x not in (*classes, *former)}
        if foreign and not any(tag in own for record in read.records for tag in record.tags):
            raise SpdlError(
                f"{read.labels.source} has no tags of this run's classes: {', '.join(classes)}. "
                f"It has {quoted(foreign)}."
            )
        records = [
            replace(
                x,
                tags=sorted({own[tag] for tag in x.tags if tag in own}),
                unknown=[label for label in x.unknown if label < len(classes)],
            )
            for x in read.records
        ]
        remarks = {key: getattr(read, key) for key in ("unmentioned", "skipped", "notes")}
        return TaggedTest(images.resolve().name, records, remarks | {"unknown_classes": foreign})

    def score(
        self, model: ModelFolder, predictor: Predictor, thresholds: list[float], is_kept: bool
    ) -> dict[str, Any]:
        """`predictor` must keep every score. With `is_kept`, the report shows the result."""
        count = len(predictor.classes)
        seen = were_trained_on(self.records, model.records() if model.has_records() else [])
        is_training_set = all(seen)
        kept = [x for x, y in zip(self.records, seen, strict=True) if is_training_set or not y]

        def best_boxes(record: ImageRecord) -> ScoredBoxes:
            return ScoredBoxes.from_instances(predictor(record.file_name)).best_per_class()

        found = map_network(best_boxes, kept, "Detecting", predictor.device)
        scores = np.stack([x.top_scores(count) for x in found])
        tagged = class_mask([x.tags for x in kept], count)
        unknown = class_mask([x.unknown for x in kept], count)
        scores, tagged, unknown = (by_group(x, kept) for x in (scores, tagged, unknown))
        unknown &= ~tagged
        summary = score_answers(scores, tagged, unknown, predictor.classes, thresholds)
        summary["training_images"] = len(kept) if is_training_set else 0
        if is_kept:
            mistakes = worst_answers(kept, found, scores, tagged, unknown, thresholds)
            try:
                keep_answers(model, Answers(self.title, summary, *mistakes))
            except SpdlError:
                logger.warning(f"{model.path} cannot be written, so its report will lack this.")
        left_out = [] if is_training_set else [x.name for x in compress(self.records, seen)]
        return summary | self.remarks | {"trained_on": left_out}


def read_validation(
    val: Path, tags: Places, options: TagOptions, classes: Sequence[str], former: Mapping[str, int]
) -> TaggedTest:
    """With the tags that lie with its images, or else with the training's `tags`."""
    failures = []
    for source in [None, tags] if tags else [None]:
        try:
            return TaggedTest.read(val, source, replace(options, split=None), classes, former)
        except SpdlError as error:
            failures.append(error)
    raise SpdlError(
        f"--val needs tags that lie with its images, rows in --tags, or --val-boxes. {failures[0]}"
    )


def answer_validation(test: TaggedTest, model: ModelFolder, device: str) -> str:
    """Score a model that has just finished, and say the result."""
    predictor = Predictor(model, min_score=0, device=device)
    result = test.score(model, predictor, predictor.thresholds, is_kept=True)
    lines = [f"Against the tags of {test.title}:", answers_text(result)]
    if seen := result["trained_on"]:
        lines.append(f"Left out: {len(seen)} that are training images too: {quoted(seen)}.")
    if result["training_images"]:
        lines.append("Warning: all of them are training images too, so the scores are too high.")
    return "\n".join(lines)
