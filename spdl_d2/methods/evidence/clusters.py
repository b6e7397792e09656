"""Naming untagged images by the clusters that their objects form around a few tagged ones.

Two or three tagged images say little of a class, but the untagged ones show how its objects vary.
This is soft k-means, with a cluster for each class that its tagged images hold in place.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...structures.evidence import TagEvidence
from ...structures.records import ImageRecord
from .segments import whiten

_MOST_IMAGES = 2000  # Tagged ones, and untagged ones, that are clustered together.
_TAGGED_WEIGHT = 3.0
_SHARPNESS = 20.0  # Of the softmax over similarities by which an image joins the clusters.
_ITERATIONS = 6
_NAMED_SHARE = 0.6  # Of each cluster's untagged images, the clearest first.
# Images of other things form clusters too, which can draw a class away. So an image must also be
# like the class's tagged images: by this share of how alike those typically are.
_LEAST_LIKENESS = 0.7


def _similarities(looks: Tensor, members: Tensor) -> Tensor:
    """(N, K): the cosine of each of (N, D) unit looks to each cluster's sum without that look.

    `members` is (N, K), the weight of each look in each cluster.
    """
    sums = members.T @ looks
    products = looks @ sums.T
    squared_lengths = sums.square().sum(1) - 2 * members * products + members.square()
    return (products - members) / squared_lengths.clamp(min=1e-6).sqrt()


def name_by_clusters(looks: Tensor, tagged: Tensor) -> Tensor:
    """(N,): the class of each untagged image that is clearly in its cluster, and else -1.

    Args:
        looks: (N, D), unit vectors.
        tagged: (N, K) bool. An untagged image has no True.
    """
    names, untagged, counts = torch.full((len(looks),), -1), ~tagged.any(1), tagged.sum(0)
    if (counts > 0).sum() < 2 or counts.max() < 2:
        return names
    members = _TAGGED_WEIGHT * tagged.float()
    to_tagged = similarities = _similarities(looks, members).masked_fill(counts == 0, -1)
    for _ in range(_ITERATIONS):
        members[untagged] = (_SHARPNESS * similarities[untagged]).softmax(1)
        similarities = _similarities(looks, members).masked_fill(counts == 0, -1)
    best, nearest = similarities.topk(2, dim=1)
    ranked = (best[:, 0] - best[:, 1]).argsort(descending=True, stable=True)
    is_alike = to_tagged >= _LEAST_LIKENESS * to_tagged[tagged & (counts > 1)].median()
    for label in range(tagged.shape[1]):
        own = ranked[(untagged & (nearest[:, 0] == label))[ranked]]
        clearest = own[: round(_NAMED_SHARE * len(own))]
        names[clearest[is_alike[clearest, label]]] = label
    return names


def _joined(views: np.ndarray) -> Tensor:
    """(N, V * C) unit vectors, in which each of the (N, V, C) views counts alike."""
    by_view = F.normalize(torch.from_numpy(views).float(), dim=2).numpy().swapaxes(0, 1)
    whitened = [np.vstack(list(whiten(list(x[:, None])))) for x in by_view]
    return F.normalize(torch.from_numpy(np.hstack(whitened)).float(), dim=1)


def _in_groups(indices: np.ndarray) -> list[np.ndarray]:
    """Groups of `_MOST_IMAGES` at most, each of which is spread over the whole set."""
    count = max(math.ceil(len(indices) / _MOST_IMAGES), 1)
    return [indices[start::count] for start in range(count)]


def with_untagged_named(
    evidence: TagEvidence, records: Sequence[ImageRecord], views: Sequence[np.ndarray]
) -> TagEvidence:
    """`evidence`, with a class for more of the untagged images in which it has found none.

    Args:
        records: the images, with the tags that they were given.
        views: for each image, (V, C): the features of several parts of it.
    """
    present, class_count = evidence.present.copy(), evidence.present.shape[1]
    is_untagged = np.array([len(x.unknown) == class_count for x in records])
    # The negatives are one more cluster.
    known = np.column_stack([present, [x.is_negative for x in records]]) & ~is_untagged[:, None]
    examples = _in_groups(np.flatnonzero(known.any(axis=1)))[0]
    for untagged in _in_groups(np.flatnonzero(is_untagged)):
        rows = np.concatenate([examples, untagged])
        looks = _joined(np.stack([views[row] for row in rows]))
        names = name_by_clusters(looks, torch.from_numpy(known[rows])).numpy()
        is_new = (names >= 0) & (names < class_count) & ~present[rows].any(axis=1)
        present[rows[is_new], names[is_new]] = True
    return replace(evidence, present=present, unknown=evidence.unknown & ~present)
