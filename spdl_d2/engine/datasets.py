"""The images of a run, and the passes of a network over them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from detectron2.config import CfgNode
from detectron2.evaluation import inference_context

from ..data.records import ImageRecord, TaggedSet
from ..data.registered import load_tagged_set
from ..errors import SpdlError
from ..evaluation.datasets import score_dataset
from ..modeling.fast_rcnn import SpdlFastRCNN
from ..modeling.scorer import Scorer
from ..modeling.source import Features, ImageSource
from ..proposals.source import ListedProposals, SearchedProposals
from ..utils.cache import Cache
from ..utils.files import file_digest, value_digest
from ..utils.passes import gather_shards, map_network, my_shard, on_main_rank

Result = TypeVar("Result")


def each_image(
    model: SpdlFastRCNN,
    source: ImageSource,
    records: Sequence[ImageRecord],
    visit: Callable[[int, Scorer], Result],
    label: str,
) -> list[Result]:
    """`visit(index, scorer)` for every record: on my shard, then gathered."""

    def one(index: int) -> Result:
        return visit(index, model.scorer(source.input(records[index])))

    with inference_context(model):
        return gather_shards(map_network(one, my_shard(range(len(records))), label, model.device))


class Images:
    """A config's training and test sets, and where their proposals come from."""

    def __init__(self, cfg: CfgNode, *, training: bool = True) -> None:
        self._sets = sets = cfg.DATASETS
        self.cache = Cache(cfg.SPDL.CACHE_LIMIT_GB)
        self.train = TaggedSet([], [])
        if training:
            self.train = load_tagged_set(sets.TRAIN, cfg.SPDL.TRAIN_SUBSET)
        self.tests = {name: load_tagged_set((name,), cfg.SPDL.TEST_SUBSET) for name in sets.TEST}
        everything = [x for x in (self.train, *self.tests.values()) if x.records]
        if not everything or any(other.classes != everything[0].classes for other in everything):
            raise SpdlError(f"{sets.TRAIN} and {sets.TEST} must be sets with the same classes.")
        self.classes = everything[0].classes
        if sets.PROPOSAL_FILES_TEST and len(sets.PROPOSAL_FILES_TEST) != len(sets.TEST):
            raise SpdlError(f"Give one of DATASETS.PROPOSAL_FILES_TEST for each of {sets.TEST}.")

    def digests(self) -> dict[str, str]:
        files = [*self._sets.PROPOSAL_FILES_TRAIN, *self._sets.PROPOSAL_FILES_TEST]
        return {
            "the training pictures or their tags": self.train.digest(),
            "the test pictures": value_digest([x.digest() for x in self.tests.values()]),
            "the proposal files": value_digest([file_digest(file) for file in files]),
        }

    def _source(
        self,
        model: SpdlFastRCNN,
        images: TaggedSet,
        names: Sequence[str],
        files: Sequence[str],
        top_k: int,
    ) -> ImageSource:
        proposals = ListedProposals(files, names) if files else SearchedProposals(self.cache)
        proposals.prepare(images.records)
        features = Features(model, self.cache) if model.frozen else None
        return ImageSource(model.framing, features, proposals, top_k)

    def prepare(self, model: SpdlFastRCNN) -> None:
        """Make the proposals and features that the cache lacks."""
        sets = self._sets
        if self.train.records:
            top_k = sets.PRECOMPUTED_PROPOSAL_TOPK_TRAIN
            self.source = self._source(
                model, self.train, sets.TRAIN, sets.PROPOSAL_FILES_TRAIN, top_k
            )
        self.test_sources = {
            name: self._source(
                model,
                self.tests[name],
                [name],
                sets.PROPOSAL_FILES_TEST[index : index + 1],
                sets.PRECOMPUTED_PROPOSAL_TOPK_TEST,
            )
            for index, name in enumerate(self.tests)
        }
        if model.frozen:
            everything = (self.train, *self.tests.values())
            Features(model, self.cache).prepare([x for one in everything for x in one.records])

    def evaluate(self, model: SpdlFastRCNN, out: Path) -> dict[str, Any]:
        """The first test set's figures; with several sets, all of them under "test_sets" too."""
        results = {}
        for name, images in self.tests.items():
            source = self.test_sources[name]
            found = each_image(
                model, source, images.records, lambda _, x: model.detection(x), "Testing"
            )
            results[name] = on_main_rank(partial(score_dataset, name, images, found, out))
        first: dict[str, Any] = next(iter(results.values()), {"mAP": None, "AP": {}})
        return first | ({"test_sets": results} if len(results) > 1 else {})
