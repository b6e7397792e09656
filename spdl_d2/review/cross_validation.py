"""Judging a model that has learnt from every correction.

The corrected images are split into folds. For each fold, a trial model is retrained in the same way
without that fold's boxes, and detects in its images. Those detections stand for the model's. They
are stored, so that the next model can be set against this one.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from ..engine.continuing import contradicted_classes
from ..engine.retraining import Progress, detect_cached, retraining_settings, trial_detections
from ..inference.detector import load_detector
from ..runs.correction_file import Corrections
from ..runs.corrections import corrected_record, given_names, to_box_list
from ..runs.folder import ModelFolder
from ..runs.run import Run
from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..structures.records import ImageRecord, TaggedSet, group_numbers
from ..utils.files import value_digest
from .comparison import Answer, Scores, chances_of_better

FOLDS = 3
FEWEST_IMAGES = 4  # With changed boxes. Three can all improve by chance, one time in eight.
_EXAMPLES = 4
_NEW_CLASS_THRESHOLD = 0.3

Detections = dict[str, ScoredBoxes]  # By image name.


def split_into_folds(records: Sequence[ImageRecord]) -> list[list[ImageRecord]]:
    """Each class's images are dealt out in turn, so that every trial has some to learn it from."""
    counts = Counter(tag for record in records for tag in record.tags)

    def rarest_class(record: ImageRecord) -> tuple[tuple[int, int], str]:
        rarest = min(((counts[tag], tag) for tag in record.tags), default=(0, 0))
        return rarest, value_digest(record.name)  # The digest stands for chance.

    ranked = sorted(records, key=rarest_class)
    # The frames of a group stay together, or one would teach its neighbour's box.
    turns = np.unique(group_numbers(ranked), return_inverse=True)[1] % FOLDS
    return [list(compress(ranked, turns == fold)) for fold in np.unique(turns)]


class CrossValidation:
    """
    Args:
        images: what the model learns from, which is the run's images with `said` applied.

    Attributes:
        answers: the corrections to judge by, by image name.
    """

    def __init__(self, run: Run, images: TaggedSet, said: Corrections) -> None:
        self._run, self._images, self._said = run, images, said
        # Trials have no thresholds of their own, so model 0's hold for all.
        added = len(images.classes) - len(run.first.classes())
        self._thresholds = np.array(run.first.thresholds() + [_NEW_CLASS_THRESHOLD] * added)
        names = said.images.keys() - given_names(run.first)
        self._records = [record for record in images.records if record.name in names]
        offered: dict[str, list[ScoredBoxes]] = {name: [] for name in names}
        for model in run.models() if names else ():
            for record, found in zip(model.records(), model.labels(), strict=True):
                if record.name in names and record.verified is None:
                    offered[record.name].append(found.plain())
        self.answers = {
            x.name: Answer.of(x.verified or NO_BOXES, ScoredBoxes.join(offered[x.name]))
            for x in self._records
        }

    def _sure(self, found: ScoredBoxes) -> ScoredBoxes:
        return found[found.scores >= self._thresholds[found.classes]]

    def _changed_images(self, names: Any) -> int:
        return sum(len(self.answers[name].changed) > 0 for name in names)

    @property
    def is_possible(self) -> bool:
        return self._changed_images(self.answers) >= FEWEST_IMAGES

    def _without(self, fold: Sequence[ImageRecord]) -> TaggedSet:
        """The training set in which the fold's images are as they were before anyone looked."""
        first, untouched = self._run.first, Corrections(self._said.classes)
        names, known = {record.name for record in fold}, len(first.classes())
        before = {
            x.name: corrected_record(x, untouched, known)
            for x in first.records()
            if x.name in names
        }
        records = [
            replace(before[x.name], file_name=x.file_name, digest=x.digest)
            if x.name in names
            else x
            for x in self._images.records
        ]
        return TaggedSet(self._images.classes, records)

    def _stored_trials(self, model: ModelFolder) -> Detections:
        stored = (self._run.retraining_notes(model) or {}).get("unseen", {})
        return {name: ScoredBoxes(**columns) for name, columns in stored.items()}

    def _trials(self, model: ModelFolder, progress: Progress) -> Detections:
        """Each trial's detections are stored at once, so that no kill makes it run again."""
        run, detections = self._run, self._stored_trials(model)
        settings, folds = retraining_settings(run, self._images), split_into_folds(self._records)
        # One odd image may outvote a fold's others. The model was not seeded anew for that.
        settings["SPDL.CONTINUE.RESEED"] = bool(contradicted_classes(run.first, self._images))
        skipped = sum(all(record.name in detections for record in fold) for fold in folds)
        for number, fold in list(enumerate(folds))[skipped:]:

            def report(_: str, share: float, number: int = number) -> None:
                done = (number - skipped + share) / (len(folds) - skipped)
                progress(f"Judging it, {number + 1} of {len(folds)}", done)

            found = trial_detections(run, self._without(fold), settings, fold, report)
            detections |= zip((record.name for record in fold), found, strict=True)
            stored = {name: _columns(boxes) for name, boxes in detections.items()}
            run.finish_retraining(model, (run.retraining_notes(model) or {}) | {"unseen": stored})
        return detections

    def _unseen(self, model: ModelFolder) -> Detections:
        """An earlier model's detections in the images whose boxes it, or its trial, lacked."""
        taught, stored = given_names(model), self._stored_trials(model)
        found = {x: stored[x] for x in self.answers if x in stored and x in taught}
        if new := [record for record in self._records if record.name not in taught]:
            images = TaggedSet(self._images.classes, new)
            detected = detect_cached(model.config(), load_detector(model).model, images)
            found |= zip((record.name for record in new), detected, strict=True)
        return found

    def judge(self, model: ModelFolder, progress: Progress) -> dict[str, Any]:
        """How `model` compares with the first model, and with the one before it."""
        if not self.is_possible:
            return {"images": self._changed_images(self.answers), "models": []}
        first = self._run.first
        found = [(first, self._unseen(first)), (model, self._trials(model, progress))]
        names = list(self.answers)
        before = [x for x in self._run.models() if x.number < model.number][-1]
        if before.number:
            # If it was never judged itself, the images that it learnt from cannot be used.
            unseen = self._unseen(before)
            if self._changed_images(unseen) >= max(FEWEST_IMAGES, self._changed_images(names) / 2):
                names = [name for name in names if name in unseen]
                found.insert(1, (before, unseen))
        return self._compare(found, names)

    def _compare(
        self, found: Sequence[tuple[ModelFolder, Detections]], names: Sequence[str]
    ) -> dict[str, Any]:
        answers = [self.answers[name] for name in names]
        scores = [Scores([detections[x] for x in names], answers) for _, detections in found]
        labels = list(scores[-1].objects)
        chances = [chances_of_better(own, scores[-1], len(names)) for own in scores]
        models = [
            {
                "number": model.number,
                "mAP": own.mean(),
                "AP": [own.by_class()[label] for label in labels],
                "accepted_found": sum(
                    self.answers[x].accepted_found(self._sure(detections[x])) for x in names
                ),
                "chance_of_better": chance,
                "class_chances": class_chances,
            }
            for (model, detections), own, (chance, class_chances) in zip(
                found, scores, chances, strict=True
            )
        ]
        return {
            "images": len(names),
            "classes": labels,
            "objects": [int(scores[-1].objects[label].sum()) for label in labels],
            "class_images": [int((scores[-1].objects[label] > 0).sum()) for label in labels],
            "accepted": sum(len(answer.accepted) for answer in answers),
            "models": models,
            "examples": self._examples(found[-2:], names),
        }

    def _examples(
        self, found: Sequence[tuple[ModelFolder, Mapping[str, ScoredBoxes]]], names: Sequence[str]
    ) -> list[dict[str, Any]]:
        """The images in which the person changed the most, whichever model does better there."""
        chosen = sorted(names, key=lambda name: -len(self.answers[name].changed))[:_EXAMPLES]
        return [
            {
                "name": name,
                "correction": self._said.images[name]["boxes"],
                "boxes": [to_box_list(self._sure(own[name])) for _, own in found],
            }
            for name in chosen
        ]


def _columns(found: ScoredBoxes) -> dict[str, list[Any]]:
    boxes, scores = (x.astype(float).round(3).tolist() for x in (found.boxes, found.scores))
    return {"boxes": boxes, "classes": found.classes.tolist(), "scores": scores}
