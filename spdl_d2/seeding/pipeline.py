"""Seeding, step by step: open the sources, gather each image's pool, name it, and choose."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from detectron2.evaluation import inference_context

from ..runs.extents import GIVEN_BOXES, ClassExtent
from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..structures.records import ImageRecord, TaggedSet
from ..utils.passes import gather_shards, map_network, my_shard, on_main_rank
from ..utils.spool import Spool, SpooledDict
from .choose import READINGS, WEIGHTS, Weights, tune
from .cues import objectness
from .doubts import judge_extent, sight
from .naming import Objects, share_among_tags, train_namer
from .pool import Pool, gather_pool
from .sources.base import ANY_CLASS, Context, Source
from .sources.class_maps.source import ClassMaps
from .sources.class_maps.whole_objects import WholeObjectMaps, shows_whole_objects
from .sources.class_maps.zooming import ZoomedClassMaps
from .sources.crops import Crops
from .sources.negatives import FEWEST_NEGATIVES, UnlikeNegatives
from .sources.prior import Prior, TunedPrior, shipped_prior
from .sources.sam import SamMasks

Result = TypeVar("Result")
_IMAGES_A_CLASS = 200  # What is learnt of the set is learnt from a sample with up to so many.


def sample_by_class(
    images: TaggedSet, random: np.random.Generator, most: int = _IMAGES_A_CLASS
) -> list[int]:
    """The indices of up to `most` images of each class and of the negatives, boxed ones first."""
    records = images.records
    taken, sample = np.zeros(len(images.classes) + 1, int), []
    order = random.permutation(len(records)).tolist()
    for index in sorted(order, key=lambda x: records[x].verified is None):
        kinds = [-1] if records[index].is_negative else list(records[index].tags)
        if kinds and taken[kinds].min() < most:
            taken[kinds] += 1
            sample.append(index)
    return sample


def open_sources(context: Context, images: TaggedSet) -> list[Source]:
    """Those that can matter for this recipe and these images, each after it has learnt."""
    if context.cfg.SPDL.FIRST_BOXES.METHOD == "crops":
        return [Crops(context, images)]
    # Tiles are for small objects. They show them in detail, and there are too many to zoom in.
    small, network = context.model.tiles_per_side > 1, shipped_prior(context.cfg, context.model)
    maps = ClassMaps(context, images, small=small)
    sources: list[Source] = [maps if network or small else ZoomedClassMaps(context, images, maps)]
    if network:
        sample = [images.records[x] for x in sample_by_class(images, context.random())]
        sources.insert(0, prior := Prior(context, network))
        can_zoom = context.cfg.SPDL.FIRST_BOXES.ZOOM_PATCHES and not small
        if can_zoom and on_main_rank(lambda: shows_whole_objects(maps, prior, sample)):
            sources[1] = WholeObjectMaps(maps, ZoomedClassMaps(context, images, maps))
        if any(record.verified for record in sample):
            sources.append(TunedPrior(context, network, sample))
        if len(negatives := [x for x in sample if x.is_negative]) >= FEWEST_NEGATIVES:
            unlike = UnlikeNegatives(context, negatives)
            if on_main_rank(lambda: unlike.knows_scenes_of(sample)):
                sources.append(unlike)
    if context.sam:
        context.sam.announce([record for record in images.records if record.tags])
        sources.append(SamMasks(context, context.sam))
    return sources


def map_images(
    context: Context,
    function: Callable[[ImageRecord], Result],
    records: Sequence[ImageRecord],
    label: str,
) -> Sequence[Result]:
    with inference_context(context.model):
        return gather_shards(map_network(function, my_shard(records), label, context.model.device))


class Chooser:
    """Learns from a sample's pools what each class looks like and which sources to trust.

    Args:
        pools: by index into `images`.
        asked: by class name, one of `READINGS`.
    """

    def __init__(
        self,
        images: TaggedSet,
        pools: Mapping[int, Pool],
        sample: Sequence[int],
        asked: Mapping[str, str],
        weights: Weights = WEIGHTS,
    ) -> None:
        self._images, self._pools, self._sample, self._asked = images, pools, sample, asked
        # The best of the sources that are there gets the trust that the prior would have.
        most = max(weights.trust[source] for source in pools[sample[0]].offers)
        weights = weights.scaled(dict.fromkeys(weights.trust, 1 / most))
        records = [images.records[index] for index in sample]
        pairs = zip(sample, records, strict=True)
        self._tuned = tune(weights, ((pools[x], y.verified.sure()) for x, y in pairs if y.verified))
        self._weights = defaultdict(lambda: weights, self._tuned)
        for label, name in enumerate(images.classes):
            if name in asked:
                self._weights[label] = weights.updated(READINGS[asked[name]])
        found = [self._objects(record, pools[x]) for x, record in zip(sample, records, strict=True)]
        self._namer = train_namer(records, found, len(images.classes))

    def _objects(self, record: ImageRecord, pool: Pool) -> Objects:
        tags = record.tags or [ANY_CLASS]
        support = np.max([objectness(pool, x, self._weights[x].trust) for x in tags], axis=0)
        return Objects(pool.boxes, support.clip(max=1), pool.looks).clearest()

    def _fits(self, record: ImageRecord, pool: Pool) -> dict[int, np.ndarray]:
        fits = share_among_tags(self._namer.fits(record, pool.looks)[:, list(record.tags)])
        return dict(zip(record.tags, fits.T, strict=True))

    def seeds(self, index: int) -> ScoredBoxes:
        pool = self._pools[index]
        fits = self._fits(self._images.records[index], pool)
        return ScoredBoxes.join(self._weights[x].choose(pool, x, fits[x]) for x in fits)

    def extents(self) -> list[ClassExtent]:
        """Of each class that has a tag."""
        images, sightings = self._images, defaultdict(list)
        for index in self._sample:
            record, pool = images.records[index], self._pools[index]
            for tag, fit in self._fits(record, pool).items() if record.tags else ():
                sightings[tag].append(sight(record, pool, tag, fit, self._weights[tag]))
        shares = np.bincount([x for tags in images.tags for x in tags]) / len(images.records)
        settled = dict.fromkeys(self._tuned, GIVEN_BOXES)
        settled |= {images.classes.index(x): "SPDL.OBJECTS.EXTENTS" for x in self._asked}
        extents = []
        for tag in sorted(sightings):
            extent = judge_extent(images.classes[tag], sightings[tag], shares[tag])
            extents.append(extent.settled(settled[tag]) if tag in settled else extent)
        return extents


def gather_pools(
    context: Context, sources: Sequence[Source], images: TaggedSet, indices: Sequence[int]
) -> Mapping[int, Pool]:
    records = [images.records[index] for index in indices]
    pools = map_images(
        context, lambda x: gather_pool(context, sources, WEIGHTS.trust, x), records, "Candidates"
    )
    return SpooledDict(zip(indices, pools, strict=True))


def seed(
    context: Context,
    images: TaggedSet,
    wanted: Sequence[int],
    asked: Mapping[str, str],
) -> tuple[Sequence[ScoredBoxes], list[ClassExtent]]:
    """The seed boxes of the tagged images at `wanted`, and what each class was taken for.

    A source that stands alone leaves nothing to choose, so its own boxes are the seeds.
    """
    sources = open_sources(context, images)
    if len(sources) == 1:
        records, offer = [images.records[index] for index in wanted], sources[0].offer
        return map_images(context, lambda x: offer(x, NO_BOXES).boxes, records, "Seed boxes"), []
    sample = sample_by_class(images, context.random())
    pools = gather_pools(context, sources, images, sorted({*sample, *wanted}))
    chooser = Chooser(images, pools, sample, asked)
    return Spool(map(chooser.seeds, wanted)), chooser.extents()
