"""The two values that pass between the network and a protocol, and a little box arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from torchvision.ops import nms


def intersection_xyxy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(A, B) areas shared by (A, 4) and (B, 4) boxes."""
    across = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    down = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.maximum(across, 0) * np.maximum(down, 0)


def area_xyxy(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def iou_xyxy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shared = intersection_xyxy(a, b)
    return shared / np.maximum(area_xyxy(a)[:, None] + area_xyxy(b) - shared, 1e-12)


def inside_xyxy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(A, B): the share of each box of `a` that lies in each box of `b`."""
    return intersection_xyxy(a, b) / np.maximum(area_xyxy(a), 1e-12)[:, None]


def mirror_xyxy(boxes: np.ndarray, width: float) -> np.ndarray:
    mirrored = boxes.copy()
    mirrored[..., [0, 2]] = width - boxes[..., [2, 0]]
    return mirrored


def suppress(boxes: np.ndarray, scores: np.ndarray, iou: float) -> np.ndarray:
    """The indices that greedy non-maximum suppression keeps, best first."""
    return nms(torch.tensor(boxes).float(), torch.tensor(scores).float(), iou).numpy()


def vote_xyxy(boxes: np.ndarray, voters: np.ndarray, weights: np.ndarray, iou: float) -> np.ndarray:
    """Each box as the weighted mean of the voters that overlap it by more than `iou`, if any."""
    votes = (iou_xyxy(boxes, voters) > iou) * weights.astype(float)
    totals = votes.sum(axis=1, keepdims=True)
    return np.where(totals > 0, votes @ voters / np.maximum(totals, 1e-300), boxes)


def drop_nested(ranked: np.ndarray) -> np.ndarray:
    """A mask of the boxes that neither lie in a better one nor contain it."""
    inside = inside_xyxy(ranked, ranked)
    return ~np.tril(np.maximum(inside, inside.T) > 0.8, -1).any(axis=1)


@dataclass(frozen=True)
class ScoredBoxes:
    """Labelled boxes of one picture: latent boxes, pseudo-ground truth or detections.

    `extras` holds further values per box. Training reads "unsure": such a box is neither an
    object nor background. First boxes may include "alternative" readings of the same objects.
    DISC adds "sample" and "agreement".
    """

    boxes: np.ndarray  # (N, 4) xyxy, in the picture's pixels.
    classes: np.ndarray  # (N,)
    scores: np.ndarray  # (N,)
    extras: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "boxes", np.array(self.boxes, np.float32).reshape(-1, 4))
        object.__setattr__(self, "classes", np.array(self.classes, np.int64).reshape(-1))
        object.__setattr__(self, "scores", np.array(self.scores, np.float32).reshape(-1))

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, keep: np.ndarray | slice | list[int]) -> "ScoredBoxes":
        extras = {name: values[keep] for name, values in self.extras.items()}
        return ScoredBoxes(self.boxes[keep], self.classes[keep], self.scores[keep], extras)

    @staticmethod
    def join(parts: "Sequence[ScoredBoxes]") -> "ScoredBoxes":
        """An extra that a part lacks is 0 for its boxes."""
        return ScoredBoxes(
            np.concatenate([np.zeros((0, 4)), *(part.boxes for part in parts)]),
            np.concatenate([[], *(part.classes for part in parts)]),
            np.concatenate([[], *(part.scores for part in parts)]),
            {
                name: np.concatenate([part.extra(name) for part in parts])
                for name in sorted({name for part in parts for name in part.extras})
            },
        )

    def extra(self, name: str) -> np.ndarray:
        return self.extras.get(name, np.zeros(len(self), bool))

    def with_extra(self, name: str, values: Any) -> "ScoredBoxes":
        return replace(self, extras={**self.extras, name: np.full(len(self), values)})

    def plain(self, *kept: str) -> "ScoredBoxes":
        """Without any extras but those named."""
        return replace(self, extras={name: x for name, x in self.extras.items() if name in kept})

    def scaled(self, factors: np.ndarray) -> "ScoredBoxes":
        return replace(self, boxes=self.boxes * factors)

    def main_reading(self) -> "ScoredBoxes":
        """First boxes without their alternatives."""
        main = self[~self.extra("alternative")]
        return main.plain().with_extra("unsure", main.extra("unsure"))

    def sure(self) -> "ScoredBoxes":
        return self[~self.extra("unsure")]

    def mirrored(self, width: float) -> "ScoredBoxes":
        return replace(self, boxes=mirror_xyxy(self.boxes, width))

    def best_per_class(self) -> "ScoredBoxes":
        ranked = self[np.argsort(-self.scores, kind="stable")]
        return ranked[np.unique(ranked.classes, return_index=True)[1]]

    def to_instances(self, height: int, width: int) -> Instances:
        return Instances(
            (height, width),
            pred_boxes=Boxes(torch.tensor(self.boxes)),
            pred_classes=torch.tensor(self.classes),
            scores=torch.tensor(self.scores),
        )

    @staticmethod
    def from_instances(instances: Instances) -> "ScoredBoxes":
        fields = instances.pred_boxes.tensor, instances.pred_classes, instances.scores
        return ScoredBoxes(*(values.cpu().numpy() for values in fields))

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {"boxes": self.boxes, "classes": self.classes, "scores": self.scores, **self.extras}

    @staticmethod
    def from_arrays(arrays: Mapping[str, Any]) -> "ScoredBoxes":
        extras = {name: np.asarray(values) for name, values in arrays.items()}
        return ScoredBoxes(extras.pop("boxes"), extras.pop("classes"), extras.pop("scores"), extras)


NO_BOXES = ScoredBoxes.join([])


@dataclass(frozen=True)
class Regions:
    """Eq. 1, f(I, B(I)): the network's score and box for every proposal and class."""

    scores: np.ndarray  # (R, C) probabilities, without the background.
    boxes: np.ndarray  # (R, C, 4) xyxy, regressed and clipped.
    proposals: np.ndarray  # (R, 4) xyxy, B(I) itself.

    def without_regression(self) -> "Regions":
        return replace(self, boxes=np.broadcast_to(self.proposals[:, None], self.boxes.shape))

    def top_boxes(self, classes: Sequence[int]) -> ScoredBoxes:
        """Eq. 5: the top-scoring box of each of `classes`."""
        columns = np.array(classes, np.int64)
        rows = self.scores[:, columns].argmax(axis=0)
        return ScoredBoxes(self.boxes[rows, columns], columns, self.scores[rows, columns])

    def distinct_boxes(self, label: int, min_score: float, nms_iou: float) -> ScoredBoxes:
        """One class's boxes that score above `min_score` and survive suppression, best first."""
        rows = np.flatnonzero(self.scores[:, label] > min_score)
        rows = rows[suppress(self.boxes[rows, label], self.scores[rows, label], nms_iou)]
        return ScoredBoxes(
            self.boxes[rows, label], np.full(len(rows), label), self.scores[rows, label]
        )


def pack(found: Sequence[ScoredBoxes]) -> dict[str, torch.Tensor]:
    """Many pictures' boxes as a few tensors, which weights-only loading accepts."""
    arrays = {
        "counts": np.array([len(x) for x in found], int),
        **ScoredBoxes.join(found).as_arrays(),
    }
    return {name: torch.tensor(array) for name, array in arrays.items()}


def unpack(packed: Mapping[str, torch.Tensor]) -> list[ScoredBoxes]:
    arrays = {name: tensor.cpu().numpy() for name, tensor in packed.items()}
    ends = [0, *arrays.pop("counts").cumsum()]
    joined = ScoredBoxes.from_arrays(arrays)
    return [joined[start:end] for start, end in pairwise(ends)]
