"""Two cheap classifiers of images. Neither has seen the tag of the image that it scores.

The first reads the whole image, and tells like classes apart. The second looks for one segment,
so it finds small objects, and it learns from tagged images alone, so missing tags do not fool it.
Both read whitened segments, and an (N, K) mask of the tags.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .segments import IMAGES_AT_ONCE, Segments, in_parts

_RIDGE = 1.0
_FOLDS = 8
REFITS = 3
_MOST_EXAMPLES = 2048  # Images that make a class's prototype.
SHARPNESS = 14.0  # Of the softmax over similarities by which an image's segments are chosen.
_CLAIMED_SHARE = 0.5  # Of a tag's best score in an image: the segments that show its object.
_LOOKALIKE = 0.4  # The similarity of prototypes from which one class sets off the other's probe.


def whole_image_scores(
    segments: Segments, tagged: Tensor, teaches: Tensor, groups: Tensor | None = None
) -> Tensor:
    """(N, K): ridge regression from the mean segment to the tags, each group left out in turn.

    Args:
        teaches: (N,), False for an image of which nothing is known.
        groups: (N,), from `group_numbers`. By default each image is alone.
    """
    means = (F.normalize(part.mean(1), dim=1) for part in in_parts(segments))
    parts = [F.pad(x, (0, 1), value=1) for x in means]
    gram = _RIDGE * torch.eye(parts[0].shape[1])
    products = torch.zeros(len(gram), tagged.shape[1])
    by_part = parts, tagged.float().split(IMAGES_AT_ONCE), teaches[:, None].split(IMAGES_AT_ONCE)
    for inputs, targets, is_known in zip(*by_part, strict=True):
        gram += (inputs * is_known).T @ inputs
        products += (inputs * is_known).T @ targets
    inverse, scores = torch.linalg.inv(gram), []
    for inputs, targets, is_known in zip(*by_part, strict=True):
        leverage = ((inputs @ inverse) * inputs).sum(1, keepdim=True) * is_known
        scores.append((inputs @ (inverse @ products) - leverage * targets) / (1 - leverage))
    held_out = torch.cat(scores)
    if groups is None:
        return held_out
    for rows in groups.argsort(stable=True).split(groups.unique(return_counts=True)[1].tolist()):
        if len(rows) > 1:
            places = (divmod(row, IMAGES_AT_ONCE) for row in rows.tolist())
            inputs = torch.stack([parts[part][row] for part, row in places])
            own = (inputs * teaches[rows, None]).T
            without = torch.linalg.solve(gram - own @ inputs, products - own @ tagged[rows].float())
            held_out[rows] = inputs @ without
    return held_out


def _prototype(segments: Tensor) -> Tensor:
    """(C,): the direction that these images, which have one tag, share in some segment."""
    chosen = F.normalize(segments.mean(1), dim=1)
    for _ in range(REFITS):
        # Each image is compared with the others only, or it would keep its first choice.
        others = F.normalize(chosen.sum(0) - chosen, dim=1)
        weights = (SHARPNESS * segments @ others[..., None]).softmax(1)
        chosen = (segments * weights).sum(1)
    return F.normalize(chosen.sum(0), dim=0)


@dataclass(frozen=True)
class SegmentProbe:
    """
    Attributes:
        prototypes: (K, C).
        images, labels: (T,), the image and the class of each tag.
        held_out: (T, S), each tag's segments against a prototype made without its group.
    """

    segments: Segments
    prototypes: Tensor
    images: Tensor
    labels: Tensor
    held_out: Tensor

    @staticmethod
    def fit(segments: Segments, tagged: Tensor, groups: Tensor | None = None) -> "SegmentProbe":
        """`groups` is as for `whole_image_scores`. No group spans folds."""
        groups = torch.arange(len(tagged)) if groups is None else groups
        labels, images = tagged.T.nonzero(as_tuple=True)
        count, channels = segments[0].shape
        prototypes = torch.zeros(tagged.shape[1], channels)
        held_out = torch.zeros(len(labels), count)

        def of_tags(rows: Tensor) -> Iterator[Tensor]:
            return in_parts(segments[index] for index in images[rows].tolist())

        for label in labels.unique().tolist():
            (every,) = (labels == label).nonzero(as_tuple=True)
            is_example = torch.arange(len(every)) % math.ceil(len(every) / _MOST_EXAMPLES) == 0
            rows, others = every[is_example], every[~is_example]
            own = torch.cat(list(of_tags(rows)))
            folds = groups[images[rows]].unique(return_inverse=True)[1] % _FOLDS
            prototypes[label] = _prototype(own)
            for fold in folds.unique():
                held_out[rows[folds == fold]] = own[folds == fold] @ _prototype(own[folds != fold])
            if len(others):
                held_out[others] = torch.cat([x @ prototypes[label] for x in of_tags(others)])
        return SegmentProbe(segments, prototypes, images, labels, held_out)

    def scores(self, claiming: Tensor | None = None) -> Tensor:
        """(N, K): the similarity of each image's best segment to each class.

        Args:
            claiming: (N, K). The segments that show these tags' objects count for no class that
                the image is not tagged with, since one object is not of two classes. Nor does
                the image count for their lookalikes.
        """
        claims = torch.zeros(len(self.segments), self.held_out.shape[1])
        best = self.held_out.amax(1)
        if claiming is not None:
            shows = self.held_out >= _CLAIMED_SHARE * best[:, None]
            shows &= claiming[self.images, self.labels, None]
            claims.index_add_(0, self.images, shows.float())
        scores = torch.cat(
            [
                ((part @ self.prototypes.T) * (claimed == 0)[..., None]).amax(1)
                for part, claimed in zip(
                    in_parts(self.segments), claims.split(IMAGES_AT_ONCE), strict=True
                )
            ]
        )
        if claiming is not None:
            alike = self.prototypes @ self.prototypes.T >= _LOOKALIKE
            scores *= (claiming.float() @ alike.float()) == 0
        return scores.index_put((self.images, self.labels), best)
