"""DISC as a method: each round trains the conditional net, and then the prediction net."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils.events import get_event_storage

from ...structures.boxes import NO_BOXES, ScoredBoxes
from ...structures.records import ImageRecord
from ..base import METHOD_REGISTRY, Method, Mined, MiningBatch, Phase, Selection
from ..selfpaced.method import scored_images
from ..selfpaced.protocols import build_protocol
from .model import SpdlDisc, TrainedNet
from .objective import draw_samples
from .pseudo_boxes import agreement, choose_candidates, sample_to_boxes, snap

logger = logging.getLogger(__name__)
_COLLAPSED = 1e-4  # A mean DIV(Pr_c, Pr_c) of this or less means that all samples are alike.


@dataclass(frozen=True, kw_only=True)
class DiscPhase(Phase):
    net: TrainedNet


def _numbered(samples: Sequence[ScoredBoxes]) -> ScoredBoxes:
    return ScoredBoxes.join([x.with_fields(sample=index) for index, x in enumerate(samples)])


@METHOD_REGISTRY.register()
class Disc(Method):
    """Stage W_t is the prediction net after round t.

    It is scored after the next conditional phase, which leaves it as it is, so that one pass over
    the images both scores it and draws the samples for its next phase.
    """

    model: SpdlDisc

    def __init__(self, cfg: CfgNode, model: SpdlDisc) -> None:
        super().__init__(cfg, model)
        self.protocol = build_protocol(cfg)  # It gives the final labels.

    def phases(self) -> list[Phase]:
        spdl = self.cfg.SPDL
        phases = [self.init_phase(stage=None if self.num_rounds else "W0")]
        for t in range(1, self.num_rounds + 1):
            is_last = t == self.num_rounds
            conditional = DiscPhase(
                title=f"round {t}, conditional net",
                round=t,
                epochs=spdl.DISC.CONDITIONAL_EPOCHS,
                min_steps=spdl.MIN_STEPS,
                stage=f"W{t - 1}",
                net=TrainedNet.CONDITIONAL,
            )
            prediction = DiscPhase(
                title=f"round {t}, prediction net",
                round=t,
                epochs=spdl.EPOCHS,
                min_steps=spdl.MIN_STEPS,
                stage=f"W{t}" if is_last else None,
                is_last=is_last,
                net=TrainedNet.PREDICTION,
            )
            phases += [conditional, prediction]
        return phases

    def model_inputs(self, phase: Phase, selection: Selection) -> dict[str, Any]:
        return {"trained_net": phase.net} if isinstance(phase, DiscPhase) else {}

    def after_phase(self, phase: Phase, steps: int) -> None:
        if not isinstance(phase, DiscPhase):  # Both nets start from W0.
            self.model.conditional.head.load_state_dict(self.model.head.state_dict())
        elif phase.net is TrainedNet.CONDITIONAL and self.model.conditional.samples > 1:
            diversity = get_event_storage().histories().get("DIV/conditional")
            if diversity and steps and diversity.avg(steps) <= _COLLAPSED:
                logger.warning(
                    "The conditional net's samples have collapsed to one, so their agreement "
                    "says nothing. Raise SPDL.DISC.NOISE or SPDL.DISC.GAMMA."
                )

    def _sample(self, batch: MiningBatch) -> list[list[ScoredBoxes]]:
        """For each image, the boxes of the conditional net's K samples."""
        assert batch.regions is not None
        options, scorer = self.cfg.SPDL.DISC, batch.scorer
        candidates = [
            choose_candidates(regions, record.tags, options.CANDIDATES)
            for regions, record in zip(batch.regions, batch.records, strict=True)
        ]
        boxes = scorer.to_input(candidates)
        noise = [torch.Generator().manual_seed(batch.random_seed(index)) for index in batch.indices]
        features = [
            {name: maps[row] for name, maps in scorer.features.items()} for row in range(len(noise))
        ]
        with self.model.autocast():
            logits, deltas = self.model.conditional(features, boxes, noise)
        by_sample = [
            scorer.to_regions(
                self.model.decode(own_logits, own_deltas[:, :, None], boxes), candidates
            )
            for own_logits, own_deltas in zip(logits.unbind(1), deltas.unbind(1), strict=True)
        ]
        samples = []
        for row, (record, tables) in enumerate(zip(batch.records, logits.cpu(), strict=True)):
            labels = draw_samples(tables[:, : len(candidates[row])], record.tags).numpy()
            pairs = zip(by_sample, labels, strict=True)
            samples.append([sample_to_boxes(x[row], own, options.MIN_SCORE) for x, own in pairs])
        return samples

    def mine(self, batch: MiningBatch, phase: Phase) -> list[Mined]:
        samples = self._sample(batch)
        if not phase.is_last:
            if self.cfg.SPDL.DISC.SNAP:
                pairs = zip(samples, batch.seeds, strict=True)
                samples = [[snap(sample, seeds) for sample in own] for own, seeds in pairs]
            return [Mined(_numbered(own)) for own in samples]
        mined = []
        for image, own in zip(scored_images(batch, self.protocol), samples, strict=True):
            labels = self.protocol.label(image) if image.tags else NO_BOXES
            mined.append(
                Mined(labels.with_fields(agreement=agreement(labels, own)), _numbered(own))
            )
        return mined

    def select(
        self,
        mined: Sequence[ScoredBoxes],
        records: Sequence[ImageRecord],
        seeds: Sequence[ScoredBoxes],
        next_phase: Phase,
        random: np.random.Generator,
    ) -> Selection:
        return {index: boxes for index, boxes in enumerate(mined) if len(boxes)}
