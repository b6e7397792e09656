"""A linear classifier of patches, learnt from tags and from any verified boxes."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ....modeling.pooling import stack_padded
from ....structures.boxes import ScoredBoxes
from ....structures.records import ImageRecord
from ....utils.threads import progress

_LAST_SHARE = 0.02
_NARROWING = 2 / 3  # The share of the steps over which the top narrows.
# Short and slow on purpose: trained to convergence, it finds only the most telling part.
_LEARNING_RATE = 6e-4
_FEATURE_SCALE = 2.4  # Features are brought to this RMS, DINOv2's, for which the rate was chosen.
_IMAGES_AT_ONCE = 32
_MOST_IMAGES_A_STEP = 256
_VERIFIED_IMAGES_A_STEP = 8
_CORE_SHARE = 0.8  # Of a given box's sides. Its corners and edges are often background.
_NO_LABEL = -100


def batch_size(num_classes: int) -> int:
    """Large enough for most classes to occur in each step."""
    return min(max(_IMAGES_AT_ONCE, num_classes), _MOST_IMAGES_A_STEP)


def classify_patches(weights: Tensor, patches: Tensor) -> Tensor:
    """(P, K + 1) probabilities for (P, C) patches, with the background last."""
    return ((patches @ weights[:, :-1].T.to(patches.dtype)).float() + weights[:, -1]).softmax(1)


def patch_labels(boxes: ScoredBoxes, rows: int, columns: int, background: int) -> np.ndarray:
    """(rows, columns): each patch's class by an image's given boxes, in fractions of the image.

    The ellipse in the core of a box has its class, what lies in no box is background, and the
    rest has no label.
    """
    labels = np.full((rows, columns), background)
    x, y = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    cores = []
    for (x1, y1, x2, y2), label, ignore in zip(
        boxes.boxes, boxes.classes, boxes.ignore, strict=True
    ):
        half_width, half_height = max(x2 - x1, 1 / columns) / 2, max(y2 - y1, 1 / rows) / 2
        across, down = abs(x - (x1 + x2) / 2) / half_width, abs(y - (y1 + y2) / 2) / half_height
        labels[(across <= 1) & (down <= 1)] = _NO_LABEL
        if not ignore:
            cores.append((half_width * half_height, np.hypot(across, down) <= _CORE_SHARE, label))
    for _, core, label in sorted(cores, key=lambda item: -item[0]):  # Small objects are in front.
        labels[core] = label
    return labels


def _tag_loss(
    weights: Tensor, features: Sequence[Tensor], records: Sequence[ImageRecord], share: float
) -> Tensor:
    """The summed loss of images whose score for a class is the mean of its top patches."""
    probabilities = stack_padded(features, lambda patches: classify_patches(weights, patches))
    counts = torch.tensor([math.ceil(share * x.shape[1] * x.shape[2]) for x in features])[:, None]
    rank_weights = (torch.arange(int(counts.max())) < counts) / counts
    by_class = probabilities.flatten(1, 2).transpose(1, 2)
    top = by_class.topk(rank_weights.shape[1], dim=2).values
    scores = (top * rank_weights[:, None].to(top.device)).sum(2).clamp(1e-6, 1 - 1e-6)
    present, known = torch.zeros(scores.shape), torch.ones(scores.shape)
    for row, record in enumerate(records):
        present[row, [*record.tags, -1]] = 1  # Every image has some background.
        known[row, list(record.unknown)] = 0
    device = scores.device
    return F.binary_cross_entropy(scores, present.to(device), known.to(device)) * len(features)


def _box_loss(
    weights: Tensor, features: Sequence[Tensor], records: Sequence[ImageRecord]
) -> Tensor:
    """The summed loss of verified images' patches, with objects and background weighted alike."""
    background = len(weights) - 1
    maps = [
        patch_labels(record.verified.scaled(1 / record.scale), x.shape[1], x.shape[2], background)
        for record, x in zip(records, features, strict=True)
        if record.verified is not None
    ]
    labels = torch.from_numpy(np.concatenate([x.ravel() for x in maps]))
    counts = torch.bincount(labels[labels != _NO_LABEL], minlength=len(weights))
    class_weights = 1 / counts.clamp(min=1)
    class_weights[background] *= (counts[:background] > 0).sum().clamp(min=1)
    patches = torch.cat([x.flatten(1).T for x in features])
    log_probabilities = classify_patches(weights, patches).clamp(min=1e-9).log()
    device = patches.device
    return F.nll_loss(log_probabilities, labels.to(device), class_weights.to(device)) * len(maps)


def train_patch_classifier(
    features_of: Callable[[Sequence[ImageRecord]], Sequence[Tensor]],
    records: Sequence[ImageRecord],
    num_classes: int,
    *,
    steps: int,
    first_share: float,
    random: np.random.Generator,
    speed: float = 1.0,
) -> Tensor:
    """
    An image's score for a class is the mean probability of its top patches, and the loss is binary
    cross-entropy against the tags, for the classes that are not unknown. Verified boxes label
    their image's patches directly.

    Args:
        features_of: gives the (C, H, W) features of some of the `records`.
        first_share: the top narrows from this share of the patches. A wide top teaches whole
            bodies, which a few similar classes would otherwise lose to the background, and a
            narrow one sheds the surroundings.
        speed: multiplies the learning rate, so that fewer steps can go as far.

    Returns:
        (K + 1, C + 1) weights and biases, with the background last.
    """

    def draw(pool: Sequence[ImageRecord], count: int) -> list[ImageRecord]:
        return [pool[index] for index in random.integers(len(pool), size=count)]

    records = [record for record in records if len(record.unknown) < num_classes]
    examples = torch.cat([x.flatten(1).T for x in features_of(draw(records, 16))]).float()
    scale = _FEATURE_SCALE / examples.square().mean().sqrt().clamp(min=1e-6)
    weights = nn.Parameter(examples.new_zeros(num_classes + 1, examples.shape[1] + 1))
    scaling = F.pad(scale.expand(examples.shape[1]), (0, 1), value=1)  # The bias is not scaled.
    optimizer = torch.optim.AdamW([weights])
    verified = [record for record in records if record.verified is not None]
    for step in progress(range(steps), "Patch classifier", steps):
        decay = math.cos(math.pi / 2 * step / steps) ** 2
        optimizer.param_groups[0]["lr"] = speed * _LEARNING_RATE * decay
        optimizer.zero_grad()
        narrowed = min(step / steps / _NARROWING, 1)
        share = first_share * (_LAST_SHARE / first_share) ** narrowed
        batch = draw(records, batch_size(num_classes))
        for start in range(0, len(batch), _IMAGES_AT_ONCE):
            part = batch[start : start + _IMAGES_AT_ONCE]
            _tag_loss(weights * scaling, features_of(part), part, share).backward()
        if verified:
            part = draw(verified, _VERIFIED_IMAGES_A_STEP)
            _box_loss(weights * scaling, features_of(part), part).backward()
        optimizer.step()
    return (weights * scaling).detach()
