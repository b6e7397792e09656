"""Remaking a run's seed boxes from SAM's masks."""

from collections.abc import Sequence

import numpy as np

from ..masks.candidates import measure_candidates
from ..masks.features import SamFeatures
from ..masks.prompts import on_grid, propose_masks
from ..masks.selection import choose_objects
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord
from ..utils.files import value_digest
from ..utils.passes import gather_shards, map_network, my_shard
from .base import Seeder
from .class_maps import ClassMapSeeder

_VERSION = 2  # Part of the cache key: raise it with any change to the boxes.


def refine_seeds(
    seeder: Seeder, records: Sequence[ImageRecord], seeds: Sequence[ScoredBoxes]
) -> list[ScoredBoxes]:
    """Seed boxes around SAM's masks, in place of the `seeds` that `seeder` made for `records`."""
    assert isinstance(seeder, ClassMapSeeder)
    device, most_points = seeder.model.device, seeder.cfg.SPDL.MASKS.POINTS
    sam_features = SamFeatures(seeder.cfg, device, seeder.cache, seeder.model.resize.white_level)
    sam_features.announce(records)
    stored = seeder.cache.namespace("mask_seeds", [_VERSION, sam_features.identity, most_points])

    def refine(index: int) -> ScoredBoxes:
        record = records[index]
        plain_seeds = seeds[index].scaled(1 / record.scale)
        class_maps, features = seeder.evidence(record)
        peaks = class_maps.max(axis=(1, 2), keepdims=True)
        class_maps = on_grid(class_maps / np.maximum(peaks, np.finfo(np.float32).tiny))

        def compute() -> ScoredBoxes:
            sam = sam_features.sam
            masks = propose_masks(sam, sam_features(record), plain_seeds, class_maps, most_points)
            candidates = measure_candidates(masks, features.float().cpu().numpy())
            if candidates is None:
                return seeds[index]
            found = choose_objects(candidates, class_maps, record.tags, plain_seeds)
            return found.scaled(record.scale)

        # The seeds' scores are means of the class maps, so they change whenever those do.
        made_from = [values.tolist() for values in seeds[index].as_arrays().values()]
        key = value_digest([record.digest, made_from])
        return ScoredBoxes.from_arrays(stored.fetch(key, lambda: compute().as_arrays()))

    return gather_shards(map_network(refine, my_shard(range(len(records))), "Masks", device))
