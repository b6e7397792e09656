"""From the probes' scores to the chance of a tag, by a logistic model that allows for wrong tags.

A class is there with a chance that rises with the scores. If it is there it is tagged, and if not,
it is still tagged at a small rate, which is fitted too. One model of a few numbers serves all
classes, so it cannot learn any image by heart.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

_SCORE_SCALE = 10.0  # So that weights of about 1 are what the prior expects.
_FIRST_LOG_ODDS = -6.0  # Of a wrong tag, where the search starts.
_MOST_CELLS = 200_000


def _lead(scores: np.ndarray) -> np.ndarray:
    """(N, K): by how much each class beats the best of the image's other classes."""
    if scores.shape[1] < 2:
        return np.zeros_like(scores)
    second, best = np.sort(scores, axis=1)[:, -2:].T[..., None]
    return scores - np.where(scores == best, second, best)


def describe(segment: np.ndarray, whole: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """(N, K, 6) inputs of the model, from two (N, K) scores and each class's (K,) rate of tags."""
    scores = [_SCORE_SCALE * x for x in (segment, whole, _lead(segment), _lead(whole))]
    constants = [np.broadcast_to(x, whole.shape) for x in (logit(rates), 1.0)]
    return np.stack([*scores, *constants], axis=2, dtype=np.float32)


@dataclass(frozen=True)
class ChanceModel:
    """`wrong_rate` is the chance that a class which is not there is tagged."""

    weights: np.ndarray
    wrong_rate: float

    @staticmethod
    def fit(inputs: np.ndarray, tagged: np.ndarray) -> "ChanceModel":
        """To (M, 6) inputs and whether each of them is a tag."""
        sample = np.random.default_rng(0).permutation(len(tagged))[:_MOST_CELLS]
        inputs, tagged = inputs[sample].astype(float), tagged[sample]

        def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights, rate = values[:-1], expit(values[-1])
            there = expit(inputs @ weights)
            chance = (there + (1 - there) * rate).clip(1e-9, 1 - 1e-9)
            slope = np.where(tagged, -1 / chance, 1 / (1 - chance)) * (1 - there) * (1 - rate)
            decayed = np.append(weights[:-1], 0)  # The bias is free.
            loss = decayed @ decayed / 2 - np.log(np.where(tagged, chance, 1 - chance)).sum()
            return loss, np.append(inputs.T @ (slope * there) + decayed, slope.sum() * rate)

        start = np.append(np.zeros(inputs.shape[1]), _FIRST_LOG_ODDS)
        best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x
        return ChanceModel(best[:-1], float(expit(best[-1])))

    @property
    def segment_share(self) -> float:
        """How much of its verdict rests on the segment probe, from 0 to 1."""
        segment, whole = self.weights[:4].reshape(2, 2).sum(axis=0).clip(min=1e-9)
        return float(segment / (segment + whole))

    def chances(self, inputs: np.ndarray) -> np.ndarray:
        """That the class is tagged, rightly or wrongly."""
        there = expit(inputs @ self.weights)
        return there + (1 - there) * self.wrong_rate

    def wrong_share(self, inputs: np.ndarray) -> float:
        """The share of these tags that it expects to be wrong."""
        right = expit(inputs @ self.weights) / self.chances(inputs).clip(min=1e-12)
        return float(1 - right.mean()) if len(inputs) else 0.0
