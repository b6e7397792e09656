"""What speaks for a candidate being one whole object of a class. Each cue is from 0 to about 1."""

from collections.abc import Mapping

import numpy as np

from ..structures.boxes import area_xyxy, inside_xyxy
from .pool import Pool

_FLOOR = 0.02  # No single cue rules a candidate out.
# From one of these shares of a box that is allowed to the other, its support rises to the full.
_ALLOWED_SHARES = (0.3, 0.9)
_HELD_SHARE, _HOLDER_RATIO = 0.8, 1.5  # A box holds one that lies in it and is so much smaller.


def objectness(pool: Pool, tag: int, trust: Mapping[str, float]) -> np.ndarray:
    """(N,): the sources' support, each lowered where another source rules the place out."""
    total = np.zeros(len(pool.boxes))
    for source in pool.offers:
        shares = [x for name, x in pool.allowed.items() if name != source]
        allowed = np.prod([np.interp(x, _ALLOWED_SHARES, (_FLOOR, 1)) for x in shares], axis=0)
        total += trust[source] * allowed * pool.support(source, tag)
    return total.clip(min=_FLOOR)


def holds(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(boxes, others): whether the other box is a part of the box."""
    is_larger = area_xyxy(boxes)[:, None] > _HOLDER_RATIO * area_xyxy(others)
    return is_larger & (inside_xyxy(others, boxes).T > _HELD_SHARE)


def measure_cues(
    pool: Pool, tag: int, trust: Mapping[str, float], fit: np.ndarray
) -> dict[str, np.ndarray]:
    """By name, (N,) values. `fit` is how much each candidate looks like the class."""
    support, sides = objectness(pool, tag, trust), np.sqrt(area_xyxy(pool.boxes))
    parts = holds(pool.boxes, pool.boxes)
    held = np.sort(np.pad(parts * support, ((0, 0), (1, 0))), axis=1)
    return {
        "objectness": support,
        "fit": fit,
        "borne_fit": np.maximum(fit, (parts * fit).max(axis=1)),  # Its own, or a part's.
        "size": sides / sides.max(),  # A part fits its class as well as the whole does.
        "singleness": (1 - held[:, -2]).clip(min=_FLOOR),  # A group holds two objects or more.
    }
