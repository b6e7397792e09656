"""DISC's alternation: odd iterations train the conditional net, even ones the prediction net."""

import logging
from typing import Any

import torch

from ..boxes import ScoredBoxes
from ..methods.disc.model import SpdlDisc
from ..methods.disc.pseudo_boxes import agreement, choose_candidates, sample_to_boxes, snap
from ..methods.selfpaced.algorithm import Selection
from ..methods.selfpaced.protocols import ScoredImage
from ..modeling.scorer import Scorer
from .hook import MINING, SelfPacedHook

logger = logging.getLogger(__name__)
_COLLAPSED = 1e-4


def _numbered(samples: list[ScoredBoxes]) -> ScoredBoxes:
    return ScoredBoxes.join([x.with_fields(sample=index) for index, x in enumerate(samples)])


class DiscHook(SelfPacedHook):
    """Stage W_t is the prediction net after round t.

    It is scored after the next conditional phase, which leaves it as it is, so that one pass over
    the images both scores it and draws the samples for its next phase.
    """

    model: SpdlDisc
    _diversity = 0.0  # The sum of DIV(Pr_c, Pr_c) over this phase's steps.

    @property
    def last_iteration(self) -> int:
        return 2 * super().last_iteration

    @property
    def _conditional(self) -> bool:
        return self.iteration % 2 == 1

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"diversity": self._diversity}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._diversity = state["diversity"]

    def before_step(self) -> None:
        super().before_step()
        phases = ("prediction", "conditional")
        self.model.phase = phases[self.iteration % 2] if self.iteration else "init"

    def after_step(self) -> None:
        super().after_step()
        if self._conditional:
            self._diversity += self.model.last_diversities["conditional"]

    def _explain(self) -> None:
        logger.info("Training with the dissimilarity coefficient; docs/disc.md lists our choices.")

    def _title(self) -> str:
        net = "conditional" if self._conditional else "prediction"
        return f"round {(self.iteration + 1) // 2}, {net} net" if self.iteration else "Init"

    def _epochs(self) -> float:
        return self.cfg.SPDL.DISC.CONDITIONAL_EPOCHS if self._conditional else self.cfg.SPDL.EPOCHS

    def _mine(self, member: int, image: ScoredImage, scorer: Scorer) -> ScoredBoxes:
        options = self.cfg.SPDL.DISC
        noise = torch.Generator().manual_seed(self._seed(MINING, member))
        candidates = choose_candidates(image.regions, image.tags, options.CANDIDATES)
        samples = [
            sample_to_boxes(regions, labels, options.MIN_SCORE)
            for regions, labels in self.model.sample(scorer, candidates, image.tags, noise)
        ]
        if self.iteration == self.last_iteration:
            labels = self.protocol.label(image)
            labels = labels.with_fields(agreement=agreement(labels, samples))
            return ScoredBoxes.join([labels, _numbered(samples).with_fields(candidate=True)])
        return _numbered([snap(x, image.first_boxes) for x in samples] if options.SNAP else samples)

    def _close_iteration(self) -> Selection:
        if self.iteration == 0:
            self.model.conditional.head.load_state_dict(self.model.head.state_dict())
        if not self._conditional and self.iteration < self.last_iteration:
            return self.selection
        if self._conditional and self.model.conditional.samples > 1:
            if self._diversity <= _COLLAPSED * self.steps:
                logger.warning(
                    "The conditional net's samples have collapsed to one, so their agreement "
                    "says nothing. Raise SPDL.DISC.NOISE or SPDL.DISC.GAMMA."
                )
            self._diversity = 0.0
        mined = self._score_stage(f"W{self.iteration // 2}", self.selection)
        return {member: boxes for member, boxes in enumerate(mined) if len(boxes)}
