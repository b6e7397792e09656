"""From the vectors of images and names to the chance that each image shows each class.

The model's own probabilities swing with the wording, so only differences are used: a name must
beat some everyday subjects, its rivals, and then the other names. The model speaks of an image's
main subject, so a second class is one whose mention improves the winner's caption. The numbers were
chosen on training images of five of the benchmark's sets.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

_SYNONYM_COSINE = 0.93  # A rival that is so like a name would only take its images.
_OFFSET_PRIOR = 10  # As if so many more images had shown a name to be neither lucky nor unlucky.
# The slope and the constant of the log odds: from the best name's lead over the rivals, and from
# what a caption gains by a second name, less a share of what it gains by any.
_OVER_RIVALS, _FROM_GAIN, _USUAL_GAIN_SHARE = (0.7, 0.35), (1.0, -2.8), 0.7
_MOST_PARTNERS = 24  # The second names that are tried with each winner. Each costs a text.
# Beside a rival, a small object still lifts its name above the usual score. From 2.2 standard
# deviations on, that leaves the class unknown.
_STANDING_OUT, _MOST_IF_STANDING_OUT = (2.0, -5.8), 0.5

# How far a person's tags may move a class's log odds: those of like images, and of all images.
_LOOK_SCALE, _BIAS_SCALE = 4.0, 2.0
_OWN_WEIGHT = 0.05  # Of the model's answer against a person's. It holds a class that has no "no".
_LEAST_CHANCE, _LEAST_SPREAD = 1e-3, 0.1

_CLOSE, _CLOSE_SHARE, _FEWEST_CLOSE = 1.0, 0.3, 4  # For two names that cannot be told apart.


class Scores(NamedTuple):
    """The model's log odds for N images, but for a constant.

    Attributes:
        names: (N, K).
        rivals: (N, R), of everything that is none of the classes.
    """

    names: np.ndarray
    rivals: np.ndarray


def distinct_rivals(rivals: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Those of the (R, D) `rivals` that mean something else than the (K, D) `names`."""
    nearest = (rivals @ names.T).max(axis=1)
    return rivals[nearest <= max(_SYNONYM_COSINE, nearest.min())]


def _leads(scores: np.ndarray) -> np.ndarray:
    """(N, K): by how much each name beats the best of the others."""
    padded = np.pad(scores, ((0, 0), (1, 0)), constant_values=-np.inf)
    second, best = np.sort(padded, axis=1)[:, -2:].T[..., None]
    return scores - np.where(scores == best, second, best)


def levelled(scores: Scores) -> Scores:
    """Without what some names gain in every image, as "water" does among drinks.

    That is measured where another name wins, so that a common class is not taken for a lucky name.
    """
    names = scores.names
    loses = (_leads(names) < 0) & (names.max(axis=1) > scores.rivals.max(axis=1))[:, None]
    gains = (names - names.mean(axis=1, keepdims=True)) * loses
    offsets = gains.sum(axis=0) / (loses.sum(axis=0) + _OFFSET_PRIOR)
    return scores._replace(names=names - offsets + offsets.mean())


def _logistic(values: np.ndarray, line: tuple[float, float]) -> np.ndarray:
    return expit(line[0] * values + line[1])


def partners(scores: Scores) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
    """For each name that wins images: their rows, the name, and the names that may be there too."""
    winners = scores.names.argmax(axis=1)
    for winner in np.unique(winners) if scores.names.shape[1] > 1 else ():
        rows = np.flatnonzero(winners == winner)
        ranked = np.argsort(-scores.names[rows].mean(axis=0), kind="stable")
        yield rows, int(winner), ranked[ranked != winner][:_MOST_PARTNERS]


def chances_beside(gains: np.ndarray) -> np.ndarray:
    """That each of P partners is there too, from the (N, P) log odds that its mention adds."""
    count = gains.shape[1]
    usual = np.median(gains, axis=1, keepdims=True) * (count - 1) / (count + 1)
    return _logistic(gains - _USUAL_GAIN_SHARE * usual, _FROM_GAIN)


def chances_of(scores: Scores, together: np.ndarray) -> np.ndarray:
    """(N, K), from `levelled` scores and the (N, K) chance that a class is one of two."""
    over_rivals = (scores.names.max(axis=1) - scores.rivals.max(axis=1))[:, None]
    main = _logistic(over_rivals, _OVER_RIVALS) * np.maximum(expit(_leads(scores.names)), together)
    lifts = scores.names - scores.rivals.mean(axis=1, keepdims=True)
    lifts -= np.median(lifts, axis=0)
    deviations = (1.48 * np.median(np.abs(lifts), axis=0)).clip(min=1)
    return np.maximum(main, _MOST_IF_STANDING_OUT * _logistic(lifts / deviations, _STANDING_OUT))


def calibrated(
    chances: np.ndarray, images: np.ndarray, tagged: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """`chances`, corrected by a logistic regression on the images' vectors to a person's tags.

    Args:
        chances: (N, K).
        images: (N, D).
        tagged, known: (N, K) bool. `tagged` counts where `known` says that a person has spoken.
    """
    if not (taught := known.any(axis=0)).any():
        return chances
    own = chances[:, taught].clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    targets = np.where(known[:, taught], tagged[:, taught], own)
    # However many images there are, the model's answers weigh no more than in a small set.
    weights = np.where(known[:, taught], 1, _OWN_WEIGHT * min(1, 200 / len(images)))
    looks = images - images.mean(axis=0)
    looks *= _LOOK_SCALE / max(np.linalg.norm(looks) / np.sqrt(len(looks)), _LEAST_SPREAD)
    inputs = np.column_stack([looks, np.full(len(images), _BIAS_SCALE)])

    def log_odds(values: np.ndarray) -> np.ndarray:
        return logit(own) + inputs @ values.reshape(inputs.shape[1], -1)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        odds = log_odds(values)
        loss = (weights * (np.logaddexp(0, odds) - targets * odds)).sum() + values @ values / 2
        return loss, (inputs.T @ (weights * (expit(odds) - targets))).ravel() + values

    start = np.zeros(inputs.shape[1] * own.shape[1])
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x
    result = chances.copy()
    result[:, taught] = expit(log_odds(best))
    return result


def confused_pairs(scores: Scores) -> Iterator[tuple[int, int]]:
    """The names that score alike in many of the images that one of them wins."""
    names = scores.names[scores.names.max(axis=1) > scores.rivals.max(axis=1)]
    winners, is_close = names.argmax(axis=1), names > names.max(axis=1, keepdims=True) - _CLOSE
    # [a, b] counts the images that a wins with b close behind, and [a, a] all that a wins.
    counts = np.zeros((names.shape[1],) * 2, int)
    np.add.at(counts, winners, is_close)
    close, wins = counts + counts.T, counts.diagonal()
    is_confused = (close >= _FEWEST_CLOSE) & (close > _CLOSE_SHARE * (wins + wins[:, None]))
    yield from ((int(a), int(b)) for a, b in np.argwhere(np.triu(is_confused, 1)))
