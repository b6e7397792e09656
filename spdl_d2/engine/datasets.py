"""The data sets of a run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from detectron2.config import CfgNode

from ..datasets.registered import (
    check_registered_set,
    fixed_subset,
    load_ground_truth,
    load_tagged_set,
    registered_dicts,
)
from ..errors import SpdlError
from ..readers.ground_truth import GroundTruth
from ..runs.images import HeldOut
from ..runs.resuming import GROUPS_INPUT
from ..structures.records import ImageRecord, TaggedSet
from ..utils.cache import Cache
from ..utils.files import file_digest, value_digest

# What the config calls images that are given as arguments. No catalogue has these names.
OWN_IMAGES, OWN_VALIDATION = "spdl_folder", "spdl_folder_val"
_NO_TRUTH = GroundTruth(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0, bool), np.zeros(0, bool))


def training_digests(images: TaggedSet) -> dict[str, str]:
    """The part of a run's inputs that says what is known of its training images."""
    given = [
        [record.name, *(array.tolist() for array in record.verified.as_arrays().values())]
        for record in images.records
        if record.verified is not None
    ]
    verdicts = [
        [
            record.name,
            *(
                x.tolist()
                for boxes in vars(record.verdicts).values()
                for x in boxes.as_arrays().values()
            ),
        ]
        for record in images.records
        if record.verdicts
    ]
    settled = [[record.name, record.settled] for record in images.records if record.settled]
    groups = [[x.name, x.group, x.shares_tags] for x in images.records if x.group]
    return {
        GROUPS_INPUT: value_digest(groups) if groups else "",
        "the answers to the audit": value_digest(settled) if settled else "",
        "the verdicts on boxes": value_digest(verdicts) if verdicts else "",
        "the training images or their tags": images.digest(),
        "the given boxes": value_digest(given) if given else "",
    }


def _as_set(
    name: str, classes: list[str], records: Sequence[ImageRecord], limit: int = 0
) -> TaggedSet:
    return TaggedSet(classes, [replace(x, dataset=name) for x in fixed_subset(records, limit)])


class RunData:
    """A run's training and test sets, read and checked. Nothing is computed on them yet.

    Args:
        cfg: names the registered sets, unless `images` are given.
        images, held_out: the user's own training and validation images.
        training: False reads only the test sets.

    Attributes:
        tests: by the set's name.
        notes: what was odd about the sets, for the log.
    """

    def __init__(
        self,
        cfg: CfgNode,
        images: TaggedSet | None = None,
        held_out: HeldOut | None = None,
        *,
        training: bool = True,
    ) -> None:
        self._sets = sets = cfg.DATASETS
        self._images, self.held_out = images, held_out
        self.cache, spdl = Cache(cfg.SPDL.CACHE_LIMIT_GB), cfg.SPDL
        names = [*(sets.TRAIN if training and not images else ()), *(() if held_out else sets.TEST)]
        self.notes = [note for name in dict.fromkeys(names) for note in check_registered_set(name)]
        self.train = self.training_set(spdl.TRAIN_SUBSET) if training else TaggedSet([], [])
        if held_out:
            validation = _as_set(
                OWN_VALIDATION, self.train.classes, held_out.records, spdl.TEST_SUBSET
            )
            self.tests = {OWN_VALIDATION: validation}
        else:
            self.tests = {name: load_tagged_set((name,), spdl.TEST_SUBSET) for name in sets.TEST}
        in_use = [images for images in (self.train, *self.tests.values()) if images.records]
        if not in_use or any(other.classes != in_use[0].classes for other in in_use):
            raise SpdlError(f"{sets.TRAIN} and {sets.TEST} must be sets with the same classes.")
        self.classes = in_use[0].classes
        if sets.PROPOSAL_FILES_TEST and len(sets.PROPOSAL_FILES_TEST) != len(sets.TEST):
            raise SpdlError(f"Give one of DATASETS.PROPOSAL_FILES_TEST for each of {sets.TEST}.")

    @classmethod
    def of_own_images(cls, cfg: CfgNode, images: TaggedSet, held_out: HeldOut | None) -> "RunData":
        """This also gives the sets their names in `cfg`."""
        cfg.DATASETS.TRAIN = (OWN_IMAGES,)
        if held_out:
            cfg.DATASETS.TEST = (OWN_VALIDATION,)
        return cls(cfg, images, held_out)

    def training_set(self, limit: int = 0) -> TaggedSet:
        """All training images, or a fixed random subset of `limit`."""
        if self._images:
            return _as_set(OWN_IMAGES, self._images.classes, self._images.records, limit)
        return load_tagged_set(self._sets.TRAIN, limit)

    def image_ids(self, name: str) -> list[str]:
        """Those of a whole set, in the order that a proposal file without ids has."""
        if name == OWN_IMAGES and self._images:
            return [str(record.image_id) for record in self._images.records]
        if name == OWN_VALIDATION and self.held_out:
            return [str(record.image_id) for record in self.held_out.records]
        return [str(entry["image_id"]) for entry in registered_dicts(name)]

    def training_truth(self) -> list[GroundTruth]:
        """Each training image's true boxes, which are for scoring only. Own images have none."""
        if self._images:
            return [_NO_TRUTH] * len(self.train.records)
        return load_ground_truth(self._sets.TRAIN, self.train.records, self.classes)

    def held_out_truth(self) -> list[GroundTruth]:
        """The true boxes of `tests[OWN_VALIDATION]`."""
        assert self.held_out is not None
        pairs = zip(self.held_out.records, self.held_out.ground_truth, strict=True)
        truths = {record.name: truth for record, truth in pairs}
        return [truths[record.name] for record in self.tests[OWN_VALIDATION].records]

    def digests(self) -> dict[str, str]:
        """What a run's result depends on beside its settings."""
        files = [*self._sets.PROPOSAL_FILES_TRAIN, *self._sets.PROPOSAL_FILES_TEST]
        return training_digests(self.train) | {
            "the test images": value_digest([images.digest() for images in self.tests.values()]),
            "the proposal files": value_digest([file_digest(file) for file in files]),
        }
