"""What the report shows. It needs no true boxes, and only the run folder must still exist."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..boxes import NO_BOXES, ScoredBoxes, iou_xyxy
from ..engine.run_folder import RunFolder
from ..utils.files import write_text
from .curves import chart_svg
from .thumbnails import thumbnail

Thumbnails = list[dict[str, Any]]
_LISTED = 12


class _Report:
    def __init__(self, run: RunFolder) -> None:
        self.run, self.stages = run, run.read("results.json")["stages"]
        self.names = [stage["name"] for stage in self.stages]
        self.records = run.records()
        self.scores = [entry["scores"] for entry in run.read("pictures.json")["pictures"]]
        stored = run.read("classes.json")
        self.classes, self.thresholds = stored["names"], stored["thresholds"]
        self.labels = run.read_boxes("labels.json")
        # Every stage has the same rows: one top box for each tag of each image.
        stages = [run.read_boxes(f"top_boxes/{name}.json") for name in self.names]
        self.owners = np.repeat(np.arange(len(self.records)), list(map(len, stages[0])))
        self.tops = [ScoredBoxes.join(found) for found in stages]

    def _top(self, row: int, caption: str, stage: int = -1) -> dict[str, Any]:
        return thumbnail(self.records[self.owners[row]], self.tops[stage][[row]], caption)

    def _overlaps(self, first: int, second: int) -> np.ndarray:
        pairs = zip(self.tops[first].boxes[:, None], self.tops[second].boxes[:, None], strict=True)
        return np.array([iou_xyxy(*pair).item() for pair in pairs])

    def charts(self) -> list[tuple[str, str]]:
        stayed = [100 * (self._overlaps(x - 1, x) > 0.5).mean() for x in range(1, len(self.tops))]
        charts: dict[str, dict[str, list[Any]]] = {
            "Against true boxes, per cent": {
                key: [stage[key] for stage in self.stages] for key in ("mAP", "CorLoc", "precision")
            },
            "Images trained on": {"selected": [x["selected_images"] for x in self.stages]},
            "The top box of each tag, per cent": {
                "mean score": [100 * top.scores.mean() for top in self.tops],
                "stayed in place": [None, *stayed],
            },
        }
        drawn = {title: chart_svg(self.names, series) for title, series in charts.items()}
        return [(title, svg) for title, svg in drawn.items() if svg]

    def class_rows(self) -> list[dict[str, Any]]:
        counts = [
            Counter(x for found in sets for x in set(found.sure().classes.tolist()))
            for sets in (self.run.read_boxes(f"pseudo_boxes/{name}.json") for name in self.names)
        ]
        shown, final = 3 if len(self.classes) <= 60 else 1, self.tops[-1]
        rows = []
        for label, name in enumerate(self.classes):
            own = np.flatnonzero(final.classes == label)
            ranked = own[np.argsort(-final.scores[own], kind="stable")].tolist()
            joined = [
                stage for stage, x in zip(self.names[1:], counts[1:], strict=True) if x[label]
            ]
            rows.append(
                {
                    "name": name,
                    "tagged": len(own),
                    "counts": [count[label] for count in counts],
                    "joined": joined[0] if joined else "never",
                    "threshold": self.thresholds[label],
                    "AP": self.stages[-1]["AP"].get(name),
                    "most": [self._top(x, f"{final.scores[x]:.2f}") for x in ranked[:shown]],
                    "least": [
                        self._top(x, f"{final.scores[x]:.2f}") for x in ranked[shown:][::-1][:shown]
                    ],
                }
            )
        return rows

    def journeys(self) -> list[tuple[str, Thumbnails]]:
        """The paper's Fig. 3, for the boxes that moved most and ended confident."""
        interest = (1 - self._overlaps(0, -1)) * self.tops[-1].scores
        return [
            (
                self.classes[self.tops[0].classes[row]],
                [
                    self._top(row, f"{name}: {self.tops[stage].scores[row]:.2f}", stage)
                    for stage, name in enumerate(self.names)
                ],
            )
            for row in np.argsort(-interest, kind="stable")[:3].tolist()
        ]

    def doubtful_tags(self) -> Thumbnails:
        final = self.tops[-1]
        low = np.flatnonzero(final.scores < np.array(self.thresholds)[final.classes] / 2)
        return [
            self._top(
                row, f"tagged {self.classes[final.classes[row]]}, scores {final.scores[row]:.2f}"
            )
            for row in low[np.argsort(final.scores[low], kind="stable")][:_LISTED].tolist()
        ]

    def missing_tags(self) -> Thumbnails:
        found = [
            (score, index, int(label))
            for index, record in enumerate(self.records)
            for label, score in self.scores[index].items()
            if int(label) not in record.tags and score >= self.thresholds[int(label)] / 2
        ]
        return [
            thumbnail(self.records[index], NO_BOXES, f"{self.classes[label]}? scores {score:.2f}")
            for score, index, label in sorted(found, reverse=True)[:_LISTED]
        ]

    def least_certain(self) -> Thumbnails:
        if not self.run.has("samples.json"):
            return []
        samples = self.run.read_boxes("samples.json")
        lowest = [(x.agreement.min(), index) for index, x in enumerate(self.labels) if len(x)]
        return [
            thumbnail(self.records[index], samples[index], f"agreement {value:.2f}")
            for value, index in sorted(lowest)[: 2 * _LISTED]
        ]


def write_report(run: RunFolder) -> Path:
    run.require_finished()
    loader = PackageLoader("spdl_d2.report", ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("report.html").render(
        title=run.path.resolve().name,
        synthetic=any("synthetic" in name for name in run.config().DATASETS.TRAIN),
        report=_Report(run),
    )
    write_text(run.path / "report.html", page)
    return run.path / "report.html"
