"""What a training's stages selected and scored, and what is written for people."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...structures.boxes import ScoredBoxes
from ...structures.records import ImageRecord
from ..images import HeldOut
from .labels import LabelFiles
from .names import (
    EVALUATIONS,
    HELD_OUT,
    METRICS,
    REPORT,
    RESULTS,
    TOP_BOXES,
    TRAINED_ON,
)


class ResultFiles(LabelFiles):
    # Stages, such as "W1".

    def results(self) -> dict[str, Any]:
        """The figures of each of its "stages", and of its preparation."""
        results = self.read(RESULTS)
        with self.parsing(RESULTS):
            if not results["stages"]:
                raise ValueError("it has no stage")
            for stage in results["stages"]:
                for key in ("name", "selected_images", "selected_classes", "seconds"):
                    if stage[key] is None:
                        raise KeyError(key)
        return results

    def write_results(self, results: dict[str, Any]) -> None:
        self.write(RESULTS, results, indent=1)

    def trained_on(self, stage: str) -> Sequence[ScoredBoxes] | None:
        """The boxes of each image that was selected to train the stage."""
        name = f"{TRAINED_ON}/{stage}.json"
        return self.read_boxes(name) if self.has(name) else None

    def write_trained_on(
        self,
        stage: str,
        records: Sequence[ImageRecord],
        found: Iterable[ScoredBoxes],
        classes: Sequence[str],
    ) -> None:
        self.write_boxes(f"{TRAINED_ON}/{stage}.json", records, found, classes)

    def top_boxes(self, stage: str) -> Sequence[ScoredBoxes] | None:
        """Each image's top box for every tag; None if the stage was not scored."""
        name = f"{TOP_BOXES}/{stage}.json"
        return self._boxes_of_every_image(name) if self.has(name) else None

    def write_top_boxes(
        self,
        stage: str,
        records: Sequence[ImageRecord],
        found: Iterable[ScoredBoxes],
        classes: Sequence[str],
    ) -> None:
        self.write_boxes(f"{TOP_BOXES}/{stage}.json", records, found, classes)

    # Scores against true boxes, and what is written for people.

    def held_out(self) -> HeldOut | None:
        """The images of `--val` with their true boxes, on which later models are scored too."""
        with self.parsing(HELD_OUT):
            return (
                HeldOut.from_entries(self.read(HELD_OUT)["images"]) if self.has(HELD_OUT) else None
            )

    def write_held_out(self, held_out: HeldOut) -> None:
        self.write(HELD_OUT, {"images": held_out.to_entries()})

    def evaluations(self) -> list[dict[str, Any]]:
        """Those on unseen images first, and of those the newest."""
        ranked = []
        for path in (self.path / EVALUATIONS).glob("[!.]*.json"):
            with self.parsing(name := f"{EVALUATIONS}/{path.name}"):
                stored = self.read(name)
                is_unseen = not stored["summary"]["training_images"]
                ranked.append(((is_unseen, str(stored["time"])), stored))
        return [stored for _, stored in sorted(ranked, key=lambda x: x[0], reverse=True)]

    def write_evaluation(self, name: str, content: dict[str, Any]) -> None:
        self.write(f"{EVALUATIONS}/{name}.json", content)

    @property
    def metrics_file(self) -> Path:
        return self.path / METRICS

    @property
    def report_file(self) -> Path:
        return self.path / REPORT
