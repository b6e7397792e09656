"""What every way of making seed boxes shares."""

from collections.abc import Callable, Sequence

from detectron2.config import CfgNode

from ..data.source import ImageSource
from ..modeling.meta_arch import SpdlDetector
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord, TaggedSet
from ..utils.cache import Cache, CacheNamespace
from ..utils.passes import gather_shards, map_batches, my_shard


class Seeder:
    def __init__(
        self, cfg: CfgNode, model: SpdlDetector, source: ImageSource, cache: Cache
    ) -> None:
        self.cfg, self.model, self.source, self.cache = cfg, model, source, cache
        self.random_seed = max(cfg.SEED, 0)

    def __call__(self, images: TaggedSet, wanted: Sequence[ImageRecord]) -> Sequence[ScoredBoxes]:
        """Learn from all `images`, and return the seed boxes of the `wanted` ones among them."""
        raise NotImplementedError

    def seed_through_cache(
        self,
        records: Sequence[ImageRecord],
        stored: CacheNamespace,
        key_of: Callable[[ImageRecord], str],
        seed_batch: Callable[[list[ImageRecord]], list[ScoredBoxes]],
    ) -> Sequence[ScoredBoxes]:
        """`seed_batch`'s boxes for all records. Those under their key in `stored` are reused."""

        def fetch(record: ImageRecord) -> ScoredBoxes:
            arrays = stored.fetch(key_of(record), lambda: seed_batch([record])[0].as_arrays())
            return ScoredBoxes.from_arrays(arrays)

        def visit(batch: list[ImageRecord]) -> list[ScoredBoxes]:
            missing = [row for row, record in enumerate(batch) if key_of(record) not in stored]
            made = dict(zip(missing, seed_batch([batch[row] for row in missing]), strict=True))
            for row, boxes in made.items():
                stored.store(key_of(batch[row]), boxes.as_arrays())
            return [made[row] if row in made else fetch(x) for row, x in enumerate(batch)]

        shard, model = my_shard(records), self.model
        return gather_shards(
            map_batches(visit, shard, model.input_size, "Seed boxes", model.device)
        )
