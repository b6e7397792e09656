"""Naming class-agnostic objects from their images' tags.

This is multiple-instance learning with ridge regression. It alternates between choosing each tag's
likeliest objects and fitting their looks. An image's objects are always named by a fit that left
the image out, so a wrong choice cannot confirm itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..structures.boxes import iou_xyxy
from ..structures.records import ImageRecord

_FOLDS = 5
# For each round, the power of an object's share of the best score, which gives its target. A mild
# start lets an object that only the class's images have beat a clearer one that all images have.
_SHARPNESS = (0.3, 1.0, 2.0, 3.0)
_RIDGE = 3.0
_OBJECTNESS_POWER = 3  # Against the fit to the class.
_LEAST_FIT = 0.05  # Where no object looks like the tag, the objectness decides.
_RIVAL_POWER = 3  # How firmly an object goes to that one of its image's tags which it fits best.
_GIVEN_IOU = 0.5
_GIVEN_WEIGHT = 4.0  # Of the objects in an image whose boxes a person gave.
_MOST_OBJECTS = 40  # Of an image, that it learns from.


class Objects(NamedTuple):
    """An image's candidates. There is at least one."""

    boxes: np.ndarray  # (N, 4) xyxy, in the image's pixels.
    objectness: np.ndarray  # (N,), from 0 to 1.
    looks: np.ndarray  # (N, C), the mean of the backbone's features in each box.

    def clearest(self) -> "Objects":
        rows = np.argsort(-self.objectness, kind="stable")[:_MOST_OBJECTS]
        return Objects(*(x[rows] for x in self))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)


def _inputs(looks: np.ndarray, mean_look: np.ndarray) -> np.ndarray:
    """(N, C + 1): how each look differs from the usual one, and a 1 for the bias."""
    return np.pad(
        _unit(_unit(looks.astype(np.float32)) - mean_look), ((0, 0), (0, 1)), constant_values=1
    )


def _fold(record: ImageRecord) -> int:
    """Copies of an image, and the frames of a group, are left out together."""
    return int(record.fold_key[:8], 16) % _FOLDS


@dataclass(frozen=True)
class Namer:
    """
    Attributes:
        mean_look: (C,).
        weights: (_FOLDS, C + 1, K), each fitted without one fold of the images.
    """

    mean_look: np.ndarray
    weights: np.ndarray

    def fits(self, record: ImageRecord, looks: np.ndarray) -> np.ndarray:
        """(N, K): how much each object looks like each class. A typical one of it has 1."""
        return _inputs(looks, self.mean_look) @ self.weights[_fold(record)]


def share_among_tags(fits: np.ndarray) -> np.ndarray:
    """(N, T) fits to an image's tags, lowered where the object fits another of those better."""
    fits = fits.clip(min=_LEAST_FIT)
    return fits.clip(max=1) * (fits / fits.max(1, keepdims=True)) ** _RIVAL_POWER


def _targets(record: ImageRecord, objects: Objects, fits: np.ndarray, power: float) -> np.ndarray:
    """(N, K): 1 for the objects that are taken to be of a class."""
    targets = np.zeros_like(fits)
    if record.verified is not None:
        rows, given = np.nonzero(iou_xyxy(objects.boxes, record.verified.boxes) >= _GIVEN_IOU)
        targets[rows, record.verified.classes[given]] = 1
        return targets
    tags, unknown = list(record.tags), list(record.unknown)
    scores = objects.objectness[:, None] ** _OBJECTNESS_POWER * fits[:, tags].clip(_LEAST_FIT, 1)
    targets[:, tags] = (scores / np.maximum(scores.max(0), 1e-30)) ** power
    targets[:, unknown] = fits[:, unknown].clip(0, 1)  # Its own belief, which teaches it nothing.
    return targets


def train_namer(
    records: Sequence[ImageRecord], found: Sequence[Objects], num_classes: int
) -> Namer:
    """Learn the classes' looks from the objects `found` in each of the tagged `records`."""
    mean_look = _unit(np.vstack([x.looks for x in found]).astype(np.float32)).mean(0)
    inputs = [_inputs(x.looks, mean_look) for x in found]
    folds, width = [_fold(record) for record in records], len(mean_look) + 1
    weighted = [
        rows.T * own.objectness**2 * (1 if record.verified is None else _GIVEN_WEIGHT)
        for record, own, rows in zip(records, found, inputs, strict=True)
    ]

    def others_products(columns: Sequence[np.ndarray]) -> np.ndarray:
        """For each fold, the weighted inputs times `columns`, summed over the other folds."""
        sums = np.zeros((_FOLDS, width, columns[0].shape[1]))
        for fold, left, right in zip(folds, weighted, columns, strict=True):
            sums[fold] += left @ right
        return sums.sum(0) - sums

    inverses = np.linalg.inv(others_products(inputs) + _RIDGE * np.eye(width))
    weights = np.zeros((_FOLDS, width, num_classes), np.float32)
    fits = [np.zeros((len(rows), num_classes), np.float32) for rows in inputs]
    for power in _SHARPNESS:
        targets = [_targets(*image, power) for image in zip(records, found, fits, strict=True)]
        weights = (inverses @ others_products(targets)).astype(np.float32)
        fits = [rows @ weights[fold] for rows, fold in zip(inputs, folds, strict=True)]
        typical = np.ones(num_classes, np.float32)
        for label in {tag for record in records for tag in record.tags}:
            best = [
                x[:, label].max() for x, y in zip(fits, records, strict=True) if label in y.tags
            ]
            typical[label] = max(float(np.median(best)), 1e-3)
        weights, fits = weights / typical, [x / typical for x in fits]
    return Namer(mean_look, weights)
