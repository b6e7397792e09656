"""Seed boxes from the object prior: it finds the objects, and the tags name them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from ..data.source import ImageSource
from ..modeling.backbones.dinov2 import MIXED_LAYERS
from ..modeling.meta_arch import SpdlDetector
from ..modeling.objectness import ObjectPrior
from ..modeling.pooling import average_pool
from ..modeling.pretrained import load_prior
from ..modeling.weights import weights_digest
from ..structures.boxes import ScoredBoxes, drop_nested, nms_xyxy, vote_xyxy
from ..structures.records import ImageRecord, TaggedSet
from ..utils.cache import Arrays, Cache
from ..utils.passes import gather_shards, map_network, my_shard
from ..utils.spool import SpooledDict
from .naming import Objects, named_scores, share_among_tags, shares_of_negatives, train_namer

Result = TypeVar("Result")
_VERSION = 1  # Part of the cache key: raise it with any change to what `_find` gives.
_DISTINCT_IOU, _VOTE_IOU = 0.5, 0.7
_LEAST_OBJECTNESS = 0.1
_PATCHES_AN_OBJECT = 20  # An image keeps one object for so many of its patches, at most.
_CENTRE_WEIGHTS = (0.25, 0.5, 0.25)  # Across a box. Its corners are often background.
_MAIN_OBJECT_POWER = 6  # Of the objectness, so that only the clearest objects count.
# The namer learns from a sample with up to so many images of each class, and of the negatives.
_IMAGES_A_CLASS = 200
# The shares of a tag's best score that make a box an object, and keep it out of the background.
_OBJECT_SHARE, _IGNORED_SHARE = 0.55, 0.25


def pool_looks(features: Tensor, boxes: np.ndarray) -> np.ndarray:
    """(N, 3, 3, C), by column and row: the mean direction of (C, H, W) `features` in each ninth of
    (N, 4) xyxy boxes, which are in fractions of the image."""
    directions = F.normalize(features.float(), dim=0).permute(1, 2, 0)
    cells = directions.new_tensor(boxes * np.tile(features.shape[:0:-1], 2))
    return average_pool(directions[None], cells[None], 3)[0].cpu().numpy()


@dataclass(frozen=True)
class NamedObjects:
    """The prior's N objects in one image.

    Attributes:
        boxes: (N, 4) xyxy, in the image's pixels.
        objectness: (N,).
        fits: by tag, (N,) how much each looks like that class.
    """

    boxes: np.ndarray
    objectness: np.ndarray
    fits: dict[int, np.ndarray]

    def _scores(self, tag: int) -> np.ndarray:
        return named_scores(self.objectness, self.fits[tag][:, None])[:, 0]

    def scored(self, classes: Collection[int]) -> ScoredBoxes:
        """Every object, once for each of the image's tags that is among `classes`."""
        tags = [tag for tag in self.fits if tag in classes]
        return ScoredBoxes.join(
            [ScoredBoxes(self.boxes, np.full(len(self.boxes), x), self._scores(x)) for x in tags]
        )

    def seeds(self, tag: int) -> ScoredBoxes:
        """That tag's objects, best first. The doubtful ones are marked to be ignored."""
        scores = self._scores(tag)
        rows = np.argsort(-scores, kind="stable")
        rows = rows[scores[rows] >= _IGNORED_SHARE * scores.max()]
        rows = rows[drop_nested(self.boxes[rows])]
        doubtful = scores[rows] < _OBJECT_SHARE * scores.max()
        return ScoredBoxes(self.boxes[rows], np.full(len(rows), tag), scores[rows], ignore=doubtful)


class FoundObjects(NamedTuple):
    by_image: Mapping[int, NamedObjects]  # By the index of each tagged image.
    in_negatives: np.ndarray  # (K,), from `shares_of_negatives`.


def sample_by_class(images: TaggedSet, random: np.random.Generator) -> list[ImageRecord]:
    """Every boxed image, and a limited number of each class and of the negatives."""
    taken, sample = np.zeros(len(images.classes) + 1, int), []
    for index in random.permutation(len(images.records)):
        record = images.records[index]
        kinds = [-1] if record.is_negative else list(record.tags)
        if kinds and taken[kinds].min() < _IMAGES_A_CLASS * (1 if record.verified is None else 2):
            taken[kinds] += 1
            sample.append(record)
    return sample


class ObjectFinder:
    def __init__(
        self, prior: ObjectPrior, model: SpdlDetector, source: ImageSource, cache: Cache
    ) -> None:
        self._prior, self._model, self._source = prior.to(model.device), model, source
        networks = [weights_digest(prior), weights_digest(model.backbone)]
        settings = [_VERSION, networks, repr(model.resize), model.tiles_per_side]
        self._stored = cache.namespace("objects", settings)

    @torch.no_grad()
    def _find(self, record: ImageRecord) -> Arrays:
        maps = self._source.features(self._model, [record])[0]
        boxes, scores = (x.cpu().numpy() for x in self._prior(maps[MIXED_LAYERS]))
        most = max(maps[MIXED_LAYERS][0].numel() // _PATCHES_AN_OBJECT, 1)
        kept = nms_xyxy(boxes, scores, _DISTINCT_IOU)[:most]
        kept = kept[scores[kept] >= min(_LEAST_OBJECTNESS, scores.max())]
        voted = vote_xyxy(boxes[kept], boxes, scores**2, _VOTE_IOU)
        weights = np.outer(_CENTRE_WEIGHTS, _CENTRE_WEIGHTS)[..., None]
        looks = (pool_looks(maps["tokens"], voted) * weights).sum((1, 2))
        pixels = (voted * record.scale).astype(np.float32)
        return Objects(pixels, scores[kept], looks.astype(np.float16))._asdict()

    def _map(
        self, records: Sequence[ImageRecord], use: Callable[[ImageRecord, Objects], Result]
    ) -> Sequence[Result]:
        def visit(record: ImageRecord) -> Result:
            return use(
                record, Objects(**self._stored.fetch(record.digest, lambda: self._find(record)))
            )

        return gather_shards(map_network(visit, my_shard(records), "Objects", self._model.device))

    def main_looks(self, records: Sequence[ImageRecord]) -> Sequence[np.ndarray]:
        """For each image, (2, C): the look of its clearest objects, and of the best one's centre.

        Like objects often differ only in a mark there, which the middle layers show best.
        """

        def describe(record: ImageRecord, objects: Objects) -> np.ndarray:
            maps = self._source.features(self._model, [record])[0][MIXED_LAYERS]
            centre = pool_looks(maps, objects.boxes[:1] / record.scale)[0, 1, 1]
            weights = (objects.objectness / objects.objectness.max()) ** _MAIN_OBJECT_POWER
            return np.stack([weights @ objects.looks, centre]).astype(np.float16)

        return self._map(records, describe)

    def __call__(self, images: TaggedSet, random_seed: int) -> FoundObjects:
        sample = sample_by_class(images, np.random.default_rng(random_seed))
        found = list(self._map(sample, lambda _, objects: objects))
        namer = train_namer(sample, found, len(images.classes))

        def name(record: ImageRecord, objects: Objects) -> NamedObjects:
            fits = share_among_tags(namer.fits(record, objects)[:, list(record.tags)])
            by_tag = dict(zip(record.tags, fits.T, strict=True))
            return NamedObjects(objects.boxes, objects.objectness, by_tag)

        tagged = {index: record for index, record in enumerate(images.records) if record.tags}
        by_image = SpooledDict(zip(tagged, self._map(list(tagged.values()), name), strict=True))
        return FoundObjects(by_image, shares_of_negatives(sample, found, namer))


def object_finder(
    cfg: CfgNode, model: SpdlDetector, source: ImageSource, cache: Cache
) -> ObjectFinder | None:
    """None if the recipe does without the prior, or has other features than those it learnt on."""
    if not (cfg.SPDL.OBJECTS.PRIOR and MIXED_LAYERS in model.strides and "tokens" in model.strides):
        return None
    prior = load_prior(model.pretrained_digest)
    return ObjectFinder(prior, model, source, cache) if prior else None
