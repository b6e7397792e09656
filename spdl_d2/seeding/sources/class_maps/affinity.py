"""Instance affinity: whether two patches belong to the same object, read from attention heads.

The last layer's tokens say what a patch is, and give two neighbouring sheep the same answer. Some
attention heads, though, bind the patches of one object. Which ones is learnt without boxes: two
patches in one blob of a class map are more often of one object than two in separate blobs.
"""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_MIN_BLOB = 12  # Patches.
_PAIRS = 300  # Drawn from each image...
_FEWEST_PAIRS = 50  # ...that has so many to offer.
_DISTANCES = range(2, 15)  # In patches.
_STEPS, _LEARNING_RATE, _WEIGHT_DECAY = 150, 0.03, 0.02


def head_directions(query_keys: Tensor) -> Tensor:
    """Unit vectors from one image's (patches, heads, D) sums of query and key."""
    return F.normalize(query_keys - query_keys.mean(0), dim=-1)


def same_object_scores(query_keys: Tensor, weights: Tensor) -> np.ndarray:
    """(patches, patches): the weighted sum over heads of the patches' cosine similarity."""
    directions = head_directions(query_keys)
    weighted = directions * weights.to(directions)[:, None]
    return (weighted.flatten(1) @ directions.flatten(1).T).float().cpu().numpy()


def contrasting_pairs(mask: np.ndarray, random: np.random.Generator) -> np.ndarray | None:
    """(2, 2, N) patch numbers: pairs within a blob, and pairs across blobs as far apart.

    Matching the distances keeps heads that only measure nearness from being chosen. None if the
    mask lacks two sizeable blobs close to each other.
    """
    blobs = cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)[1][mask]
    if (np.bincount(blobs) >= _MIN_BLOB).sum() < 2:
        return None
    places = np.argwhere(mask)
    distances = np.linalg.norm(places[:, None] - places, axis=2).round()
    together = blobs[:, None] == blobs
    matched = []
    for distance in _DISTANCES:
        kinds = [np.flatnonzero((distances == distance) & kind) for kind in (together, ~together)]
        if count := min(map(len, kinds)):
            matched.append(np.stack([random.choice(kind, count) for kind in kinds]))
    if sum(pairs.shape[1] for pairs in matched) < _FEWEST_PAIRS:
        return None
    chosen = random.choice(np.hstack(matched), _PAIRS, axis=1)
    return np.flatnonzero(mask)[np.stack(np.divmod(chosen, len(places)), axis=1)]


def head_contrasts(directions: Tensor, pairs: np.ndarray) -> Tensor:
    """(N, heads): how much more alike each head finds the pair within than the pair across."""
    ends = directions[torch.as_tensor(pairs)].float()
    within, across = (ends[:, 0] * ends[:, 1]).sum(-1)
    return (within - across).cpu()


def fit_head_weights(contrasts: Tensor) -> Tensor:
    """Unit-length weights that rank pairs within above pairs across: logistic regression."""
    contrasts = contrasts / contrasts.std()
    weights = torch.zeros(contrasts.shape[1], requires_grad=True)
    optimizer = torch.optim.Adam([weights], _LEARNING_RATE)
    for _ in range(_STEPS):
        optimizer.zero_grad()
        (
            F.softplus(-contrasts @ weights).mean() + _WEIGHT_DECAY * weights.square().sum()
        ).backward()
        optimizer.step()
    return F.normalize(weights.detach(), dim=0)
