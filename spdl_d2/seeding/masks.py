"""Remaking a run's seed boxes from SAM's masks."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..masks.candidates import measure_candidates
from ..masks.features import SamFeatures
from ..masks.prompts import best_answers, on_grid, propose_masks
from ..masks.selection import choose_objects
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord, TaggedSet
from ..utils.files import value_digest
from ..utils.passes import gather_shards, map_network, my_shard
from .base import Seeder
from .class_maps import ClassMapSeeder

_VERSION = 4  # Part of the cache key: raise it with any change to the boxes.


def refine_seeds(
    seeder: Seeder,
    images: TaggedSet,
    records: Sequence[ImageRecord],
    seeds: Sequence[ScoredBoxes],
    named: Sequence[ScoredBoxes],
    whole_classes: Collection[int],
) -> Sequence[ScoredBoxes]:
    """Seed boxes around SAM's masks, in place of the `seeds` of `records`, which are of `images`.

    Args:
        named: for each record, the object prior's boxes that speak for a mask of their class.
        whole_classes: those whose seeds are whole objects already. Their class maps show a part
            at best, so SAM only tightens their boxes.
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

    def remade(record: ImageRecord, own: ScoredBoxes, objects: ScoredBoxes) -> ScoredBoxes:
        tags = np.unique(own.sure().classes).tolist()
        if not tags:
            return own
        class_maps, features = seeder.evidence(replace(record, tags=tags))
        peaks = class_maps.max(axis=(1, 2), keepdims=True)
        class_maps = on_grid(class_maps / np.maximum(peaks, np.finfo(np.float32).tiny))
        masks = propose_masks(sam_features.sam, sam_features(record), own, class_maps, most_points)
        candidates = measure_candidates(masks, features.float().cpu().numpy())
        if candidates is None:
            return own
        return choose_objects(candidates, class_maps, tags, own, objects)

    def refine(index: int) -> ScoredBoxes:
        record, given = records[index], (seeds[index], named[index])
        own, objects = (x.scaled(1 / record.scale) for x in given)

        def compute() -> ScoredBoxes:
            is_whole = np.isin(own.classes, list(whole_classes))
            found = [tightened(record, own[is_whole]), remade(record, own[~is_whole], objects)]
            return ScoredBoxes.join(found).scaled(record.scale)

        # The seeds' scores are means of the class maps, so they change whenever those do.
        made_from = [values.tolist() for x in given for values in x.as_arrays().values()]
        key = value_digest([record.digest, made_from])
        return ScoredBoxes.from_arrays(stored.fetch(key, lambda: compute().as_arrays()))

    return gather_shards(map_network(refine, my_shard(range(len(records))), "Masks", device))
