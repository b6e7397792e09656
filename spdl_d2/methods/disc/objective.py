"""The dissimilarity coefficient of Arun et al., for one image with B boxes and K samples.

A labelling gives each box a class (the background is last) and four regression deltas. The task
loss is the mean over boxes of 0-1 on the classes, plus `box_weight` times smooth L1 on the deltas
where both labellings give the box the same class of object.

Shapes: `probabilities` (B, C + 1) and `deltas` (B, 4) are the prediction net's; `labels` (K, B)
and `sample_deltas` (K, B, 4) are samples of the conditional net.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .sampling import best_labelling


class Diversities(NamedTuple):
    cross: Tensor  # DIV(Pr_p, Pr_c)
    conditional: Tensor  # DIV(Pr_c, Pr_c)
    prediction: Tensor  # DIV(Pr_p, Pr_p)


def draw_samples(scores: Tensor, tags: Sequence[int]) -> Tensor:
    """(K, B): the best labelling for each of the K noisy score tables (K, B, C + 1)."""
    labels = [best_labelling(table, tags) for table in scores.detach().cpu().numpy()]
    return torch.as_tensor(np.stack(labels), device=scores.device)


@dataclass(frozen=True)
class Dissimilarity:
    gamma: float = 0.5
    box_weight: float = 3.0
    pointwise_conditional: bool = False
    pointwise_prediction: bool = False

    @property
    def _conditional_weight(self) -> float:
        return 0.0 if self.pointwise_conditional else self.gamma

    def _expected_loss(self, others: Tensor, other_deltas: Tensor, deltas: Tensor) -> Tensor:
        """(..., B, C + 1): each label's loss for each box, against the distribution `others`."""
        gap = deltas - other_deltas
        distance = F.smooth_l1_loss(gap, torch.zeros_like(gap), reduction="none").sum(-1)
        objects = F.pad(others[..., :-1], (0, 1))
        return 1 - others + self.box_weight * objects * distance[..., None]

    def _against_other_samples(self, labels: Tensor, deltas: Tensor, columns: int) -> Tensor:
        """(K, B, C + 1): the same for each sample, as the mean over the K - 1 other samples."""
        count = len(labels)
        pairs = self._expected_loss(F.one_hot(labels, columns).float(), deltas, deltas[:, None])
        others = 1 - torch.eye(count, device=labels.device)
        return (pairs * others[..., None, None]).sum(1) / max(count - 1, 1)

    def diversities(
        self, probabilities: Tensor, deltas: Tensor, labels: Tensor, sample_deltas: Tensor
    ) -> Diversities:
        cross = self._expected_loss(probabilities, deltas, sample_deltas)
        among = self._against_other_samples(labels, sample_deltas, probabilities.shape[1])
        return Diversities(
            cross.gather(2, labels[..., None]).mean(),
            among.gather(2, labels[..., None]).mean(),
            # Two draws that agree on the class share their deltas, so only 0-1 is left.
            (1 - probabilities.square().sum(1)).mean(),
        )

    def coefficient(self, terms: Diversities) -> Tensor:
        prediction_weight = 0.0 if self.pointwise_prediction else 1 - self.gamma
        return (
            terms.cross
            - self._conditional_weight * terms.conditional
            - prediction_weight * terms.prediction
        )

    def conditional_surrogate(
        self,
        scores: Tensor,
        sample_deltas: Tensor,
        probabilities: Tensor,
        deltas: Tensor,
        tags: Sequence[int],
        epsilon: float,
    ) -> tuple[Tensor, Diversities]:
        """A value whose gradient in `scores` (K, B, C + 1) estimates the coefficient's.

        Sampling has no gradient, so this is direct loss minimisation: the score of the labelling
        that is best after subtracting `epsilon` times the loss is raised, and that of the plain
        sample is lowered. The deltas get their gradient from the returned terms.
        """
        labels = draw_samples(scores, tags)
        with torch.no_grad():
            loss = self._expected_loss(probabilities, deltas, sample_deltas)
            among = self._against_other_samples(labels, sample_deltas, scores.shape[2])
            # A sample stands in both places of the ordered pairs, hence the 2.
            loss -= 2 * self._conditional_weight * among
            better = draw_samples(scores - epsilon * loss, tags)
        gap = scores.gather(2, labels[..., None]) - scores.gather(2, better[..., None])
        return gap.mean() / epsilon, self.diversities(probabilities, deltas, labels, sample_deltas)
