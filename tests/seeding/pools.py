"""Pools of candidates, written by hand."""

import hashlib

import numpy as np

from spdl_d2.seeding.pool import Pool
from spdl_d2.seeding.sources.base import ANY_CLASS
from spdl_d2.structures.boxes import ScoredBoxes
from spdl_d2.structures.records import ImageRecord

MARK, THING, CARRIER = [40, 40, 50, 50], [30, 30, 60, 60], [10, 10, 90, 90]
BESIDE = [60, 30, 90, 60]


def record(index, tags, **more):
    digest = hashlib.sha256(bytes([index])).hexdigest()
    return ImageRecord("", f"{index}.jpg", index, 100, 100, digest, tags, **more)


def pool(boxes, looks=None, allowed=None, **scores):
    """Each further keyword is a source, with its score for each box; 0 where it has none."""
    boxes = np.array(boxes, np.float32)
    offers = {
        name: ScoredBoxes(boxes, [ANY_CLASS] * len(boxes), x)[np.array(x) > 0]
        for name, x in scores.items()
    }
    shares = {} if allowed is None else {"unlike_negatives": np.array(allowed)}
    return Pool(boxes, np.eye(len(boxes), 8) if looks is None else looks, offers, shares)
