"""Self-paced learning as a method: one phase a round, with the steps that a protocol gives."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from detectron2.config import CfgNode

from ...modeling.meta_arch import SpdlDetector
from ...structures.boxes import NO_BOXES, ScoredBoxes
from ...structures.records import ImageRecord
from ..base import METHOD_REGISTRY, Method, Mined, MiningBatch, Phase, Selection
from .algorithm import pace
from .protocols import Protocol, Round, ScoredImage, build_protocol


def scored_images(batch: MiningBatch, protocol: Protocol) -> list[ScoredImage]:
    """The batch's samples, as a protocol sees them."""
    seed_regions = None
    if protocol.chooses_among_seeds:
        seed_regions = batch.scorer.score_boxes([seeds.sure().boxes for seeds in batch.seeds])
    regions = batch.regions or seed_regions
    assert regions is not None
    return [
        ScoredImage(
            tags=record.tags,
            regions=regions[row],
            first_boxes=batch.seeds[row],
            rescore=lambda boxes, row=row: batch.scorer.only(row).score_boxes([boxes])[0],  # type: ignore[misc]
            seed_regions=seed_regions[row] if seed_regions else None,
        )
        for row, record in enumerate(batch.records)
    ]


@METHOD_REGISTRY.register()
class SelfPaced(Method):
    def __init__(self, cfg: CfgNode, model: SpdlDetector) -> None:
        super().__init__(cfg, model)
        self.protocol = build_protocol(cfg)
        self.reads_regions = not self.protocol.chooses_among_seeds

    def phases(self) -> list[Phase]:
        spdl, last = self.cfg.SPDL, self.num_rounds
        rounds = [
            Phase(f"round {t}", t, spdl.EPOCHS, spdl.MIN_STEPS, f"W{t}", is_last=t == last)
            for t in range(1, last + 1)
        ]
        return [self.init_phase(), *rounds]

    def model_inputs(self, phase: Phase, selection: Selection) -> dict[str, Any]:
        solver = self.cfg.SPDL.SOLVER
        if not (phase.round and (solver.SPARE_DROPPED_CLASSES or solver.DISTILL_WEIGHT)):
            return {}
        taught = ScoredBoxes.join(list(selection.values())).classes
        every_class = np.arange(self.cfg.MODEL.ROI_HEADS.NUM_CLASSES)
        return {"masked_classes": np.setdiff1d(every_class, taught).tolist()}

    def after_phase(self, phase: Phase, steps: int) -> None:
        self.model.remember_scores()

    def _ratio(self, phase: Phase) -> Fraction:
        spdl = self.cfg.SPDL
        return pace(phase.round, spdl.FIRST_RATIO, spdl.ITERATIONS, spdl.LAST_RATIO)

    def guessed_share(self, phase: Phase) -> float:
        return float(self._ratio(phase)) if self.protocol.learns_from_guesses else 0.0

    def mine(self, batch: MiningBatch, phase: Phase) -> list[Mined]:
        find = self.protocol.label if phase.is_last else self.protocol.mine
        images = scored_images(batch, self.protocol)
        return [Mined(find(image) if image.tags else NO_BOXES) for image in images]

    def select(
        self,
        mined: Sequence[ScoredBoxes],
        records: Sequence[ImageRecord],
        seeds: Sequence[ScoredBoxes],
        next_phase: Phase,
        random: np.random.Generator,
    ) -> Selection:
        candidates = {index: boxes for index, boxes in enumerate(mined) if len(boxes)}
        tags = [record.tags for record in records]
        return self.protocol.select(candidates, Round(self._ratio(next_phase), tags, seeds, random))
