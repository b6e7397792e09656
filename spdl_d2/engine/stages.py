"""The events of a run that other hooks can follow: its start, its stages and its phases."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..methods.base import Mined, Selection
from ..structures.boxes import ScoredBoxes
from .mining import Findings
from .prepare import Prepared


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
