"""The values that pass between the network and a protocol, and a little box arithmetic.

All of it is NumPy, and importing it loads no torch, so the readers of label files can use it too.
Boxes are (N, 4) arrays of x1, y1, x2, y2.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from detectron2.structures import Instances

_NESTED_SHARE = 0.8  # A box with more than this share of its area in another is a part of it.


def intersection_xyxy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(A, B) areas shared by (A, 4) and (B, 4) boxes."""
    across = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    down = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.maximum(across, 0) * np.maximum(down, 0)


def area_xyxy(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def iou_xyxy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(A, B) intersections over unions."""
    shared = intersection_xyxy(a, b)
    return shared / np.maximum(area_xyxy(a)[:, None] + area_xyxy(b) - shared, 1e-12)


def inside_xyxy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(A, B): the share of each box of `a` that lies in each box of `b`."""
    return intersection_xyxy(a, b) / np.maximum(area_xyxy(a), 1e-12)[:, None]


def flip_xyxy(boxes: np.ndarray, width: float) -> np.ndarray:
    """The boxes in the horizontally flipped image, which is `width` wide."""
    flipped = boxes.copy()
    flipped[..., [0, 2]] = width - boxes[..., [2, 0]]
    return flipped


def nms_xyxy(boxes: np.ndarray, scores: np.ndarray, iou: float) -> np.ndarray:
    """The indices that greedy non-maximum suppression keeps, best first."""
    import torch
    from torchvision.ops import nms

    return nms(torch.tensor(boxes).float(), torch.tensor(scores).float(), iou).numpy()


def vote_xyxy(boxes: np.ndarray, voters: np.ndarray, weights: np.ndarray, iou: float) -> np.ndarray:
    """Each box as the weighted mean of the voters that overlap it by more than `iou`, if any.

    Args:
        boxes: (N, 4).
        voters: (V, 4).
        weights: (V,), or (N, V) to give each box weights of its own.
    """
    votes = np.where(iou_xyxy(boxes, voters) > iou, weights.astype(float), 0)
    totals = votes.sum(axis=1, keepdims=True)
    return np.where(totals > 0, votes @ voters / np.maximum(totals, 1e-300), boxes)


def are_nested(boxes: np.ndarray) -> np.ndarray:
    """(N, N): whether either box of each pair lies in the other."""
    inside = inside_xyxy(boxes, boxes)
    return np.maximum(inside, inside.T) > _NESTED_SHARE


def drop_nested(ranked: np.ndarray) -> np.ndarray:
    """For boxes that are sorted best first, a mask of those not in or around a better one."""
    return ~np.tril(are_nested(ranked), -1).any(axis=1)


@dataclass
class _Field:
    """An optional value per box, which `ScoredBoxes.extras` holds under the attribute's name."""

    dtype: type
    default: Any

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, found: "ScoredBoxes", owner: type | None = None) -> np.ndarray:
        if found is None:
            return self
        if self.name in found.extras:
            return found.extras[self.name]
        return np.full(len(found), self.default, self.dtype)


@dataclass(frozen=True, init=False)
class ScoredBoxes:
    """Labelled boxes of one image: seed boxes, pseudo-ground truth or detections.

    Args:
        boxes: (N, 4) xyxy, in the image's pixels.
        classes: (N,) class indices.
        scores: (N,).
        extras: further values per box, by name, for a protocol's own use.
        fields: any of the named fields below, each one value or (N,) values.

    Attributes:
        ignore: the box is neither an object nor background to training.
        verified: a person gave the box, so it is never dropped, moved or ignored.
        candidate: a seed box that is only another way to box the same objects.
        sample: which of DISC's samples the box belongs to.
        agreement: how well DISC's samples agree on the box, from 0 to 1.
        masks: the object's mask as COCO's run-length encoding at the image's size, or None.
    """

    boxes: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    extras: dict[str, np.ndarray] = field(default_factory=dict)

    ignore = _Field(bool, False)
    verified = _Field(bool, False)
    candidate = _Field(bool, False)
    sample = _Field(np.int64, 0)
    agreement = _Field(np.float64, 0.0)
    masks = _Field(object, None)

    def __init__(
        self,
        boxes: Any,
        classes: Any,
        scores: Any,
        extras: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> None:
        object.__setattr__(self, "boxes", np.array(boxes, np.float32).reshape(-1, 4))
        object.__setattr__(self, "classes", np.array(classes, np.int64).reshape(-1))
        object.__setattr__(self, "scores", np.array(scores, np.float32).reshape(-1))
        if not len(self.boxes) == len(self.classes) == len(self.scores):
            raise ValueError(
                f"Got {len(self.boxes)} boxes, {len(self.classes)} classes and "
                f"{len(self.scores)} scores; there must be as many of each."
            )
        if unknown := fields.keys() - _FIELDS.keys():
            raise TypeError(f"ScoredBoxes has no field {sorted(unknown)}, only {list(_FIELDS)}.")
        given = {**(extras or {}), **fields}
        checked = {name: self._per_box(name, values) for name, values in given.items()}
        object.__setattr__(self, "extras", checked)

    def _per_box(self, name: str, values: Any) -> np.ndarray:
        array = np.asarray(values, _FIELDS[name].dtype if name in _FIELDS else None)
        if array.ndim == 0:
            return np.full(len(self), array)
        if len(array) != len(self):
            raise ValueError(f"Got {len(array)} values of '{name}' for {len(self)} boxes.")
        return array

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, keep: np.ndarray | slice | list[int]) -> "ScoredBoxes":
        if isinstance(keep, int | np.integer):
            keep = [keep]
        extras = {name: values[keep] for name, values in self.extras.items()}
        return ScoredBoxes(self.boxes[keep], self.classes[keep], self.scores[keep], extras)

    @staticmethod
    def join(parts: "Iterable[ScoredBoxes]") -> "ScoredBoxes":
        """All parts' boxes. A field that a part lacks has its default there, and an extra is 0."""
        parts = list(parts)
        names = sorted({name for part in parts for name in part.extras})
        return ScoredBoxes(
            np.concatenate([np.zeros((0, 4)), *(part.boxes for part in parts)]),
            np.concatenate([[], *(part.classes for part in parts)]),
            np.concatenate([[], *(part.scores for part in parts)]),
            {name: np.concatenate([part.extra(name) for part in parts]) for name in names},
        )

    def has(self, name: str) -> bool:
        """Whether the named field was given, as opposed to reading as its default."""
        return name in self.extras

    def with_fields(self, **fields: Any) -> "ScoredBoxes":
        """A copy with these named fields set, as in `found.with_fields(ignore=True)`."""
        return ScoredBoxes(self.boxes, self.classes, self.scores, self.extras, **fields)

    def extra(self, name: str) -> np.ndarray:
        """The values under `name` in `extras`; zeros if there are none."""
        if name in _FIELDS:
            return getattr(self, name)
        return self.extras.get(name, np.zeros(len(self), bool))

    def plain(self, *kept: str) -> "ScoredBoxes":
        """Without any fields or extras but those named."""
        return replace(self, extras={name: x for name, x in self.extras.items() if name in kept})

    def scaled(self, factors: np.ndarray) -> "ScoredBoxes":
        return replace(self, boxes=self.boxes * factors)

    def without_candidates(self) -> "ScoredBoxes":
        """Of seed boxes, those that Init trains on."""
        main = self[~self.candidate]
        return main.plain("verified").with_fields(ignore=main.ignore)

    def sure(self) -> "ScoredBoxes":
        """Without the boxes to ignore."""
        return self[~self.ignore]

    def flipped(self, width: float) -> "ScoredBoxes":
        """The boxes in the horizontally flipped image, which is `width` wide."""
        return replace(self, boxes=flip_xyxy(self.boxes, width))

    def best_per_class(self) -> "ScoredBoxes":
        ranked = self[np.argsort(-self.scores, kind="stable")]
        return ranked[np.unique(ranked.classes, return_index=True)[1]]

    def top_scores(self, class_count: int) -> np.ndarray:
        """(K,) each class's best score; 0 for a class without a box."""
        scores = np.zeros(class_count)
        np.maximum.at(scores, self.classes, self.scores)
        return scores

    def to_instances(self, height: int, width: int) -> "Instances":
        import torch
        from detectron2.structures import Boxes, Instances

        return Instances(
            (height, width),
            pred_boxes=Boxes(torch.tensor(self.boxes)),
            pred_classes=torch.tensor(self.classes),
            scores=torch.tensor(self.scores),
        )

    @staticmethod
    def from_instances(instances: "Instances") -> "ScoredBoxes":
        fields = instances.pred_boxes.tensor, instances.pred_classes, instances.scores
        return ScoredBoxes(*(values.cpu().numpy() for values in fields))

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {"boxes": self.boxes, "classes": self.classes, "scores": self.scores, **self.extras}

    @staticmethod
    def from_arrays(arrays: Mapping[str, Any]) -> "ScoredBoxes":
        extras = dict(arrays)
        return ScoredBoxes(extras.pop("boxes"), extras.pop("classes"), extras.pop("scores"), extras)


_FIELDS = {name: x for name, x in vars(ScoredBoxes).items() if isinstance(x, _Field)}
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
        """One class's boxes that score above `min_score` and survive NMS, best first."""
        rows = np.flatnonzero(self.scores[:, label] > min_score)
        rows = rows[nms_xyxy(self.boxes[rows, label], self.scores[rows, label], nms_iou)]
        return ScoredBoxes(
            self.boxes[rows, label], np.full(len(rows), label), self.scores[rows, label]
        )
