"""Which frames of a group show the classes that the group is tagged with.

A frame is scored by probes that never saw its group. The surest frames are believed, the plainly
empty ones become negatives, and the rest are unknown, so that the rounds take them in by turns.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...structures.evidence import class_mask
from ...structures.records import ImageRecord, group_numbers
from .probes import REFITS, SHARPNESS, whole_image_scores
from .segments import Segments

_FEWEST_GROUPS = 3  # Of a class. Fewer cannot judge each other, so all their frames are believed.
_FEWEST_OTHERS = 5  # Images without a class. With fewer, none of its frames is judged empty.
_MOST_RIVALS = 200  # Groups without a class, from which it is told apart.
_MOST_COMPARED = 8  # Frames of its group, from which a frame's change is measured.
# A frame's likeness is 0 for the median image without the class, and 1 for a group's best frame.
_SHOWN_LIKENESS, _EMPTY_LIKENESS = 0.5, 0.2
_LEAST_EMPTY_SHARE = 0.1  # Of the frames. Fewer are more often hard objects than empty scenes.


def _what_changes(frames: Tensor) -> Tensor:
    """(C,): the direction of the (F, S, C) segments that some other frame lacks.

    Before a fixed camera, that is the object, though the scene is in more of the frames.
    """
    compared = frames[:: 1 + (len(frames) - 1) // _MOST_COMPARED]
    change = 1 - torch.einsum("fsc,gtc->fsgt", frames, compared).amax(3).amin(2)
    return (frames * (change.square() + 1e-3)[..., None]).mean((0, 1))


def _segment_scores(
    segments: Segments, groups: Sequence[list[int]], rivals: Sequence[list[int]]
) -> np.ndarray:
    """(N,): how like each image's best segment is to what `groups` share and `rivals` lack."""

    def frames(rows: list[int]) -> Tensor:
        return torch.from_numpy(np.stack([segments[row] for row in rows])).float()

    def best_match(rows: list[int], prototype: Tensor) -> Tensor:
        own = frames(rows).flatten(0, 1)
        return (SHARPNESS * own @ prototype).softmax(0) @ own

    every = [*groups, *rivals]
    signs = [1 / len(groups) for _ in groups] + [-1 / len(rivals) for _ in rivals]
    weights = torch.tensor(signs)[:, None]
    shares = weights * torch.stack([_what_changes(frames(rows)) for rows in every])
    for _ in range(REFITS):  # Each group is compared with what the others make the prototype.
        others = F.normalize(shares.sum(0) - shares, dim=1)
        shares = weights * torch.stack(list(map(best_match, every, others)))
    prototype = F.normalize(shares.sum(0), dim=0).numpy()
    scores = np.array([(x @ prototype).max() for x in segments])
    for rows, held_out in zip(every, F.normalize(shares.sum(0) - shares, dim=1), strict=True):
        scores[rows] = (frames(rows) @ held_out).amax(1).numpy()
    return scores


def _by_group(numbers: np.ndarray, mask: np.ndarray) -> list[list[int]]:
    members = defaultdict(list)
    for row in np.flatnonzero(mask).tolist():
        members[numbers[row]].append(row)
    return list(members.values())


def _likeness(scores: np.ndarray, groups: Sequence[list[int]], lacks: np.ndarray) -> np.ndarray:
    usual = np.median(scores[lacks]) if lacks.any() else 0
    typical = np.median([scores[rows].max() for rows in groups])
    return (scores - usual) / max(typical - usual, 1e-3)


def _judge(
    scores: Sequence[np.ndarray], groups: Sequence[list[int]], lacks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(N,) each: the images' likeness to one class, and whether they plainly lack it.

    Args:
        scores: (N,) each, of the segment probe and of the whole image's.
        groups: the rows of each group that is tagged with the class.
        lacks: (N,), the images that are known not to show it.
    """
    if lacks.sum() < _FEWEST_OTHERS:  # The second probe has nothing to tell the class from.
        return _likeness(scores[0], groups, lacks), np.zeros_like(lacks)
    each = np.stack([_likeness(x, groups, lacks) for x in scores])
    # Either probe fails on some sets, and then scatters on the images without the class.
    joined = np.average(each, axis=0, weights=1 / (each[:, lacks].var(axis=1) + 1e-6))
    return _likeness(joined, groups, lacks), each.max(axis=0) < _EMPTY_LIKENESS


def choose_frames(
    segments: Segments, records: Sequence[ImageRecord], count: int
) -> tuple[list[ImageRecord], np.ndarray]:
    """Leave each group's tags on the frames that seem to show them.

    Args:
        segments: from `whiten`.
        count: the number of classes, K.

    Returns:
        The records, and (N, K) bool: a group's tags on all its frames but the best, which need not
        bear them out.
    """
    tagged, latent, unknown = (
        class_mask([getattr(x, name) for x in records], count)
        for name in ("tags", "latent_tags", "unknown")
    )
    if not latent.any():
        return list(records), latent
    numbers = group_numbers(records)
    tags, teaches = torch.from_numpy(tagged), torch.from_numpy(~unknown.all(axis=1))
    whole = whole_image_scores(segments, tags, teaches, torch.from_numpy(numbers)).numpy()
    likeness, empty, best = np.ones(tagged.shape), np.zeros_like(tagged), np.zeros_like(tagged)
    for label in np.flatnonzero(latent.any(axis=0)):
        if len(groups := _by_group(numbers, tagged[:, label])) < _FEWEST_GROUPS:
            continue
        rivals = _by_group(numbers, lacks := ~(tagged | unknown)[:, label])
        rivals = rivals[:: 1 + len(rivals) // _MOST_RIVALS]
        scores = _segment_scores(segments, groups, rivals), whole[:, label]
        likeness[:, label], empty[:, label] = _judge(scores, groups, lacks)
        for rows in groups:
            # One frame at least shows the class, unless a person has found it in one already.
            best[rows[likeness[rows, label].argmax()], label] = latent[rows, label].all()
    empty &= latent & ~best
    empty &= empty.sum() >= _LEAST_EMPTY_SHARE * latent.sum()
    present = tagged & (~latent | best | (likeness >= _SHOWN_LIKENESS))
    unknown |= tagged & ~present & ~empty
    chosen = [
        replace(x, tags=np.flatnonzero(y).tolist(), unknown=tuple(np.flatnonzero(z).tolist()))
        for x, y, z in zip(records, present, unknown, strict=True)
    ]
    return chosen, latent & ~best
