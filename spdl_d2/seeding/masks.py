"""Remaking a run's seed boxes from SAM's masks."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..masks.candidates import measure_candidates
from ..masks.features import SamFeatures
from ..masks.prompts import best_answers, on_grid, propose_masks
from ..masks.selection import choose_objects, poorly_masked_classes
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord, TaggedSet
from ..utils.files import value_digest
from ..utils.passes import gather_shards, map_network, my_shard
from ..utils.spool import Spool
from .base import Seeder
from .class_maps import ClassMapSeeder

logger = logging.getLogger(__name__)
_VERSION = 3  # Part of the cache key: raise it with any change to the boxes.


def refine_seeds(
    seeder: Seeder,
    images: TaggedSet,
    records: Sequence[ImageRecord],
    seeds: Sequence[ScoredBoxes],
    whole_classes: Collection[int],
) -> tuple[Sequence[ScoredBoxes], list[int]]:
    """Seed boxes around SAM's masks, in place of the `seeds` of `records`, which are of `images`.

    Args:
        whole_classes: those whose seeds are whole objects already. Their class maps show a part
            at best, so SAM only tightens their boxes.

    Returns:
        The new seeds, and the classes that keep their old ones because their masks are poor.
    """
    assert isinstance(seeder, ClassMapSeeder)
    seeder.learn(images)
    device, most_points = seeder.model.device, seeder.cfg.SPDL.MASKS.POINTS
    sam_features = SamFeatures(seeder.cfg, device, seeder.cache, seeder.model.resize.white_level)
    sam_features.announce(records)
    settings = [_VERSION, sam_features.identity, most_points, sorted(whole_classes)]
    stored = seeder.cache.namespace("mask_seeds", settings)

    def tightened(record: ImageRecord, own: ScoredBoxes) -> ScoredBoxes:
        answers = best_answers(sam_features.sam, sam_features(record), own.boxes)
        boxes = [x.box if x.fits else box for x, box in zip(answers, own.boxes, strict=True)]
        return replace(own, boxes=np.array(boxes))

    def remade(record: ImageRecord, own: ScoredBoxes) -> ScoredBoxes:
        tags = np.unique(own.sure().classes).tolist()
        if not tags:
            return own
        class_maps, features = seeder.evidence(replace(record, tags=tags))
        peaks = class_maps.max(axis=(1, 2), keepdims=True)
        class_maps = on_grid(class_maps / np.maximum(peaks, np.finfo(np.float32).tiny))
        masks = propose_masks(sam_features.sam, sam_features(record), own, class_maps, most_points)
        candidates = measure_candidates(masks, features.float().cpu().numpy())
        return own if candidates is None else choose_objects(candidates, class_maps, tags, own)

    def refine(index: int) -> ScoredBoxes:
        record, own = records[index], seeds[index].scaled(1 / records[index].scale)

        def compute() -> ScoredBoxes:
            is_whole = np.isin(own.classes, list(whole_classes))
            found = [tightened(record, own[is_whole]), remade(record, own[~is_whole])]
            return ScoredBoxes.join(found).scaled(record.scale)

        # The seeds' scores are means of the class maps, so they change whenever those do.
        made_from = [values.tolist() for values in seeds[index].as_arrays().values()]
        key = value_digest([record.digest, made_from])
        return ScoredBoxes.from_arrays(stored.fetch(key, lambda: compute().as_arrays()))

    chosen = gather_shards(map_network(refine, my_shard(range(len(records))), "Masks", device))
    poor = poorly_masked_classes(seeds, chosen, seeder.cfg.SPDL.MASKS.TRUSTED_SCORE)
    if poor:
        names = ", ".join(images.classes[label] for label in poor)
        logger.info(f"SAM finds no clear outline for these, so they keep their boxes: {names}.")
    joined = Spool(
        ScoredBoxes.join([new[~np.isin(new.classes, poor)], old[np.isin(old.classes, poor)]])
        for old, new in zip(seeds, chosen, strict=True)
    )
    return joined, poor
