"""The data sets of a run."""

from detectron2.config import CfgNode

from ..datasets.registered import check_registered_set, load_tagged_set
from ..errors import SpdlError
from ..structures.records import TaggedSet
from ..utils.cache import Cache
from ..utils.files import file_digest, value_digest


class RunData:
    """A config's training and test sets, read and checked. Nothing is computed on them yet.

    Attributes:
        tests: by the set's registered name.
        notes: what was odd about the sets, for the log.
    """

    def __init__(self, cfg: CfgNode, *, training: bool = True) -> None:
        self._sets = sets = cfg.DATASETS
        self.cache = Cache(cfg.SPDL.CACHE_LIMIT_GB)
        names = dict.fromkeys([*(sets.TRAIN if training else ()), *sets.TEST])
        self.notes = [note for name in names for note in check_registered_set(name)]
        self.train = TaggedSet([], [])
        if training:
            self.train = load_tagged_set(sets.TRAIN, cfg.SPDL.TRAIN_SUBSET)
        self.tests = {name: load_tagged_set((name,), cfg.SPDL.TEST_SUBSET) for name in sets.TEST}
        in_use = [images for images in (self.train, *self.tests.values()) if images.records]
        if not in_use or any(other.classes != in_use[0].classes for other in in_use):
            raise SpdlError(f"{sets.TRAIN} and {sets.TEST} must be sets with the same classes.")
        self.classes = in_use[0].classes
        if sets.PROPOSAL_FILES_TEST and len(sets.PROPOSAL_FILES_TEST) != len(sets.TEST):
            raise SpdlError(f"Give one of DATASETS.PROPOSAL_FILES_TEST for each of {sets.TEST}.")

    def digests(self) -> dict[str, str]:
        """What a run's result depends on beside its settings. run.json stores these keys."""
        files = [*self._sets.PROPOSAL_FILES_TRAIN, *self._sets.PROPOSAL_FILES_TEST]
        given = [
            [record.name, *(array.tolist() for array in record.verified.as_arrays().values())]
            for record in self.train.records
            if record.verified is not None
        ]
        return {
            "the training pictures or their tags": self.train.digest(),
            "the test pictures": value_digest([images.digest() for images in self.tests.values()]),
            "the proposal files": value_digest([file_digest(file) for file in files]),
            "the given boxes": value_digest(given) if given else "",
        }
