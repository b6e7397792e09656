"""The events of a run that other hooks can follow: its start, its stages and its phases."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..evaluation.metrics import mean_or_none
from ..methods.base import Mined, Selection
from ..structures.boxes import ScoredBoxes
from .mining import Findings
from .prepare import Prepared
from .training_set import tagged_samples


@dataclass
class Stage:
    """A network that a phase has left, such as W1, after it has mined.

    Attributes:
        trained_on: the training set of that phase.
        mined: by sample. In the last stage, these are the run's labels.
        findings: by sample; None for a stage that is not to be scored.
        figures: its entry in results.json, to which hooks add.
        detections: on each test set, once it is scored.
    """

    name: str
    is_last: bool
    trained_on: Selection
    mined: Sequence[Mined]
    findings: Sequence[Findings] | None
    figures: dict[str, Any] = field(default_factory=dict)
    detections: dict[str, Sequence[ScoredBoxes]] = field(default_factory=dict)


def images_by_class(selection: Selection, classes: Sequence[str]) -> dict[str, int]:
    """For each class that a training set teaches, the number of its samples with such a box."""
    counts = Counter(x for boxes in selection.values() for x in set(boxes.sure().classes.tolist()))
    return {classes[label]: counts[label] for label in sorted(counts)}


def selection_figures(prepared: Prepared, stage: Stage) -> dict[str, Any]:
    """What a stage was trained on, and in how many per cent of the tagged images it mined a box.

    With Algorithm 1, those are the images that pass line 5. The last stage labels every image.
    """
    taught = images_by_class(stage.trained_on, prepared.data.classes)
    tagged = [] if stage.is_last else tagged_samples(prepared.samples)
    return {
        "selected_images": sum(1 for boxes in stage.trained_on.values() if len(boxes)),
        "selected_classes": list(taught),
        "selected_by_class": taught,
        "mined_share": mean_or_none(100 * bool(len(stage.mined[x].boxes)) for x in tagged),
    }


class StageHook:
    """`SelfPacedHook` calls these on every rank, in the order of its `stage_hooks`.

    `results` is the content of results.json so far. It is part of every checkpoint.
    """

    def after_seeding(self, prepared: Prepared, results: dict[str, Any]) -> None:
        """The seed boxes were just made. A resumed run does not call this."""

    def after_stage(self, prepared: Prepared, stage: Stage, results: dict[str, Any]) -> None:
        """`stage.figures` is already the last of `results["stages"]`."""

    def before_phase(self) -> None:
        """A phase has its training set, and has not taken a step."""
