"""Which images the report shows, and with which boxes."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..evaluation.examples import evenly_spaced
from ..evaluation.metrics import MATCH_IOU
from ..evaluation.signs import ImageSigns
from ..inference.predictor import Predictor
from ..readers.images import UnreadableImage
from ..runs.corrections import read_corrections
from ..runs.folder import ModelFolder
from ..runs.tag_audit import TagDoubt, read_tag_audit
from ..structures.boxes import ScoredBoxes, iou_xyxy
from ..structures.records import ImageRecord
from .thumbnails import SMALL, Figure, Overlay, overlays
from .verdicts import CAUSE_WORDS

_AUDITED = 15
_LEAST_CERTAIN = 24
_TOLD = 0.5  # Of a class's threshold: an untagged class that scores more is shown.


class EvaluationGalleries:
    """The examples that an evaluation stored, each with the boxes of the class at issue."""

    def __init__(
        self, evaluation: Mapping[str, Any], classes: Sequence[str], moved: Mapping[str, str]
    ) -> None:
        """`moved` leads from a training image's stored path to its present one."""
        self._examples, self._classes, self._moved = evaluation["examples"], classes, moved

    def _figure(self, example: Mapping[str, Any], caption: str, marked: str = "") -> Figure:
        """With `marked`, the example's "row" of the "true" or "found" boxes stands out.

        A box of another class is drawn, with its name, only if it lies on that one.
        """
        path = self._moved.get(example["file_name"], example["file_name"])
        size = example["width"], example["height"]
        record = ImageRecord(path, example["name"], "", *size, example.get("digest", ""))
        focus = np.array([example[marked]["boxes"][example["row"]]]) if marked else None
        drawn = []
        for side, style in (("true", "true"), ("found", "model")):
            for row, label in enumerate(example[side]["classes"]):
                box = example[side]["boxes"][row]
                if side == marked and row == example["row"]:
                    drawn.append(Overlay(box, f"{style} marked"))
                elif label == example["label"]:
                    drawn.append(Overlay(box, f"{style} faint" if side == marked else style))
                elif focus is not None and iou_xyxy(focus, np.array([box])) >= MATCH_IOU:
                    drawn.append(Overlay(box, f"{style} faint", self._classes[label]))
        return Figure(record, drawn, caption)

    def typical(self, label: int) -> list[Figure]:
        figures = []
        for example in self._examples["typical"]:
            if example["label"] == label:
                found, true = (example[x]["classes"].count(label) for x in ("found", "true"))
                figures.append(self._figure(example, f"{found} detected, {true} true"))
        return figures

    def misses(self) -> list[Figure]:
        return [
            self._figure(x, f"Missed: {self._classes[x['label']]}", "true")
            for x in self._examples["misses"]
        ]

    def false_alarms(self) -> list[Figure]:
        figures = []
        for example in self._examples["false_alarms"]:
            name, score = (
                self._classes[example["label"]],
                example["found"]["scores"][example["row"]],
            )
            caption = f"{name} {score:.2f}: {CAUSE_WORDS[example['cause']]}"
            figures.append(self._figure(example, caption, "found"))
        return figures


class TrainingGalleries:
    """Figures of the training images. They need no true boxes."""

    def __init__(
        self, run: ModelFolder, records: Sequence[ImageRecord], signs: Sequence[ImageSigns]
    ) -> None:
        self._run, self._records, self._signs = run, records, signs
        self._classes, self._thresholds = run.classes(), run.thresholds()
        self._labels = run.labels()
        self._corrections = read_corrections(run)
        self.audit = read_tag_audit(run)

    def _boxes(self, index: int, label: int) -> list[Overlay]:
        """The model's labels of one class, and a person's if there are any."""
        own = self._labels[index].sure()
        own = own[own.classes == label]
        true = self._corrections.get(self._records[index].name, own[own.verified])
        model = own[~own.verified]
        return overlays(true.boxes[true.classes == label], "true") + overlays(model.boxes, "model")

    def typical(self, label: int, count: int) -> list[Figure]:
        """A fair sample of the model's labels, from more confident to less."""
        tagged = [index for index, record in enumerate(self._records) if label in record.tags]
        own = [index for index in tagged if self._records[index].verified is None] or tagged
        labels = ((index, self._labels[index]) for index in own)
        scores = {x: y.scores[y.classes == label].max(initial=0) for x, y in labels}
        ranked = sorted(own, key=scores.__getitem__, reverse=True)
        return [
            Figure(
                self._records[x], self._boxes(x, label), f"Training image, score {scores[x]:.2f}"
            )
            for x in evenly_spaced(ranked, count)
        ]

    def _audited(self, problem: str) -> list[tuple[int, int, TagDoubt]]:
        """The image, class and row of the audit's first doubts of one kind."""
        images = {record.name: index for index, record in enumerate(self._records)}
        rows = [
            (images[x.image], self._classes.index(x.name), x)
            for x in self.audit or ()
            if x.problem == problem and x.image in images and x.name in self._classes
        ]
        return [row for row in rows if row[2].image not in self._corrections][:_AUDITED]

    def doubtful_tags(self) -> list[Figure]:
        figures = []
        for index, label, doubt in self._audited("wrong"):
            instead = f"; {doubt.suggestion}?" if doubt.suggestion else ""
            tagged = doubt.source.capitalize() or "Tagged"
            caption = f"{tagged} {doubt.name}{instead} (doubt {doubt.score:.2f})"
            figures.append(Figure(self._records[index], self._boxes(index, label), caption, SMALL))
        return figures

    def missing_tags(self) -> list[Figure]:
        listed = [(doubt.score, index, label) for index, label, doubt in self._audited("missing")]
        if self.audit is None:  # Then there is only the detector, which has learnt the tags.
            high = [
                (score, index, label)
                for index, image in enumerate(self._signs)
                for label, score in image.untagged.items()
                if score >= _TOLD * self._thresholds[label] and image.record.verified is None
                if label not in image.record.unknown
            ]
            listed = sorted(high, reverse=True)[:_AUDITED]
        boxes = self._top_boxes([(index, label) for _, index, label in listed])
        figures = []
        for score, index, label in listed:
            name, box = self._classes[label], boxes.get((index, label))
            drawn = [] if box is None else [Overlay(box, "model")]
            figures.append(Figure(self._records[index], drawn, f"{name}? ({score:.2f})", SMALL))
        return figures

    def _top_boxes(self, wanted: list[tuple[int, int]]) -> dict[tuple[int, int], Any]:
        """The top box for each (image, class). Where the run stores none, its detector is run."""
        peaks = self._run.peaks()
        boxes: dict[tuple[int, int], Any] = {(x, y): peaks[x].boxes.get(y) for x, y in wanted}
        lacking = [key for key, box in boxes.items() if box is None]
        stores_boxes = any(x.boxes for x in peaks)
        if stores_boxes or not any(Path(self._records[x].file_name).is_file() for x, _ in lacking):
            return boxes
        predictor = Predictor(self._run, min_score=0)
        for index, label in lacking:
            with contextlib.suppress(UnreadableImage):
                found = ScoredBoxes.from_instances(predictor(self._records[index].file_name))
                best = found[found.classes == label].best_per_class()
                boxes[index, label] = best.boxes[0] if len(best) else None
        return boxes

    def least_certain(self) -> list[Figure]:
        """Of a DISC run: the images on which its samples agree least."""
        if not (samples := self._run.samples()):
            return []
        own = (found[~found.verified] for found in self._labels)
        lowest = [(np.min(found.agreement), index) for index, found in enumerate(own) if len(found)]
        return [
            Figure(
                self._records[index],
                overlays(samples[index].boxes, "model"),
                f"agreement {value:.2f}",
                SMALL,
            )
            for value, index in sorted(lowest)[:_LEAST_CERTAIN]
        ]
