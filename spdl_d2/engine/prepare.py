"""What is computed once before training: proposals, features and seed boxes."""

import logging
import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from detectron2.config import CfgNode

from ..data.features import FeatureStore
from ..data.proposals import ListedProposals, SearchedProposals
from ..data.source import ImageSource
from ..modeling.meta_arch import SpdlDetector
from ..readers.images import find_white_level
from ..runs.folder import ModelFolder
from ..seeding.handedness import find_handed
from ..seeding.pipeline import sample_by_class, seed
from ..seeding.resolution import can_enlarge, patches_for, typical_side, useful_patches
from ..seeding.sources.base import Context
from ..structures.boxes import ScoredBoxes
from ..structures.evidence import TagEvidence
from ..structures.records import ImageRecord, TaggedSet
from ..utils.passes import map_batches, my_shard, on_main_rank
from ..utils.spool import Spool
from .continuing import asked_extents, continued_model, stale_classes
from .datasets import RunData
from .evidence import gather_evidence
from .seed_boxes import load_seed_boxes, make_seed_boxes

logger = logging.getLogger(__name__)
# So many images tell the objects' size. Their features are lost if the resolution rises.
_MEASURED_IMAGES, _MEASURED_A_CLASS = 48, 4
_QUICK_SEEDING = ["FIRST_BOXES.METHOD", "class_maps", "FIRST_BOXES.ZOOM_PATCHES", 0]
_QUICK_SEEDING += ["MASKS.ENABLED", False]


@dataclass(frozen=True)
class Prepared:
    """All that the phases of training work on.

    Attributes:
        source, test_sources: the inputs of the training set, and of each test set by name.
        samples: the training images in their order, and then with SPDL.MIRRORED_MEMBERS their
            flipped copies. Their tags are those that training believes; `data` has the given ones.
        seeds: each sample's seed boxes. A verified image's are its given boxes.
        seconds: how long the two parts of preparing took.
        evidence: on the training images' tags, if they were weighed.
    """

    cfg: CfgNode
    model: SpdlDetector
    data: RunData
    source: ImageSource
    test_sources: dict[str, ImageSource]
    samples: list[ImageRecord]
    seeds: Sequence[ScoredBoxes]
    seconds: dict[str, float]
    evidence: TagEvidence | None = None

    def given_tags(self, sample: int) -> Sequence[int]:
        records = self.data.train.records
        return records[sample % len(records)].tags


def _fill_cache(
    model: SpdlDetector, jobs: Sequence[tuple[SearchedProposals | FeatureStore, list[ImageRecord]]]
) -> None:
    """One pass for all jobs, so that on a GPU decoding and proposals overlap the backbone."""
    pending: dict[str, ImageRecord] = {}
    wanted = []
    for maker, records in jobs:
        missing = {x.digest: x for x in my_shard(records) if maker.lacks(x)}
        maker.announce(list(missing.values()))
        pending |= missing
        wanted.append((maker, missing))

    def fill(batch: list[ImageRecord]) -> list[None]:
        for maker, missing in wanted:
            maker.fill([record for record in batch if record.digest in missing])
        return [None] * len(batch)

    label = "Proposals and features" if model.needs_proposals else "Features"
    map_batches(fill, list(pending.values()), model.input_size, label, model.device)


def open_sources(
    cfg: CfgNode, model: SpdlDetector, data: RunData, *, with_tests: bool = True
) -> tuple[ImageSource, dict[str, ImageSource]]:
    """The training set's source and the test sets', after making what the cache lacks of them."""
    sets, searched = cfg.DATASETS, SearchedProposals(data.cache, model.resize.white_level)
    store = FeatureStore(model, data.cache) if model.frozen else None
    to_search: list[ImageRecord] = []
    test_sets = data.tests if with_tests else {}
    needs_proposals = model.needs_proposals or cfg.SPDL.FIRST_BOXES.METHOD == "crops"

    def source(
        records: list[ImageRecord], names: Sequence[str], files: Sequence[str], top_k: int
    ) -> ImageSource:
        if not (needs_proposals and records):
            return ImageSource(model.resize, store, None, top_k)
        if not files:
            to_search.extend(records)
            return ImageSource(model.resize, store, searched, top_k)
        listed = ListedProposals(files, {name: data.image_ids(name) for name in names})
        for record in records:  # An image that the files lack is named now, not after Init.
            listed(record)
        return ImageSource(model.resize, store, listed, top_k)

    top_k_train, top_k_test = (
        sets.PRECOMPUTED_PROPOSAL_TOPK_TRAIN,
        sets.PRECOMPUTED_PROPOSAL_TOPK_TEST,
    )
    train = source(data.train.records, sets.TRAIN, sets.PROPOSAL_FILES_TRAIN, top_k_train)
    tests = {
        name: source(
            images.records, [name], sets.PROPOSAL_FILES_TEST[index : index + 1], top_k_test
        )
        for index, (name, images) in enumerate(test_sets.items())
    }
    every_image = [x for images in (data.train, *test_sets.values()) for x in images.records]
    _fill_cache(model, [(searched, to_search), *([(store, every_image)] if store else [])])
    return train, tests


def _for_seeding(
    cfg: CfgNode, model: SpdlDetector, data: RunData, source: ImageSource
) -> ImageSource:
    """Class maps read each image many times, and no backbone learns meanwhile, so any is cached."""
    if source.store or cfg.SPDL.FIRST_BOXES.METHOD != "class_maps" or cfg.SPDL.INIT.FROM_RUN:
        return source
    return replace(source, store=FeatureStore(model, data.cache))


def _choose_white_level(cfg: CfgNode, data: RunData) -> float:
    """SPDL.WHITE_LEVEL, or else that of the run that this continues, or else the images' own."""
    level = cfg.SPDL.WHITE_LEVEL
    if not level and cfg.SPDL.CONTINUE.RUN:
        level = on_main_rank(lambda: continued_model(cfg).config().SPDL.WHITE_LEVEL)
    files = [record.file_name for record in data.train.records]
    return level or on_main_rank(lambda: float(find_white_level(files)))


def _object_side(cfg: CfgNode, model: SpdlDetector, data: RunData) -> float:
    """How many patches a typical object spans: by the given boxes if every class has
    some, and else by the seed boxes of a sample."""
    images, patches = data.train, model.resize.patches
    boxed = [(x.verified, x) for x in images.records if x.verified and len(x.verified.sure())]
    if {tag for _, x in boxed for tag in x.tags} >= {x for tags in images.tags for x in tags}:
        return typical_side(boxed, patches, given=True)
    most = max(_MEASURED_IMAGES // len(images.classes), _MEASURED_A_CLASS)
    rows = sample_by_class(images, np.random.default_rng(max(cfg.SEED, 0)), most)
    data, cfg = copy(data), cfg.clone()
    data.train = sample = TaggedSet(images.classes, [images.records[row] for row in rows])
    cfg.defrost()
    cfg.SPDL.merge_from_list(_QUICK_SEEDING)
    source = _for_seeding(cfg, model, data, open_sources(cfg, model, data, with_tests=False)[0])
    tagged = [index for index, record in enumerate(sample.records) if record.tags]
    found, _ = seed(Context(cfg, model, source, data.cache), sample, tagged, asked_extents(cfg))
    pairs = zip(found, (sample.records[index] for index in tagged), strict=True)
    return typical_side(pairs, patches, given=False)


def choose_patches(cfg: CfgNode, model: SpdlDetector, data: RunData, *, resuming: bool) -> int:
    """SPDL.PATCHES, or more if the objects are small.

    A run keeps what its origin chose, unless it takes a class for something else.
    """
    spdl, patches = cfg.SPDL, model.resize.patches
    if not (patches and spdl.TILES.MAX_IMAGE_PATCHES):
        return patches
    if origin := cfg.OUTPUT_DIR if resuming else spdl.INIT.FROM_RUN:
        return max(on_main_rank(lambda: ModelFolder(origin).seeds().patches), patches)
    if spdl.CONTINUE.RUN and not on_main_rank(lambda: stale_classes(cfg, data.train)):
        return max(on_main_rank(lambda: continued_model(cfg).seeds().patches), patches)
    limit = min(spdl.TILES.MAX_IMAGE_PATCHES, useful_patches(data.train.records, model.resize.unit))
    if not can_enlarge(patches, limit):
        return patches
    chosen = patches_for(_object_side(cfg, model, data), patches, limit)
    if chosen > patches:
        logger.info(
            f"The objects are small, so each image gets {chosen} patches instead of {patches}. "
            "That takes longer; SPDL.TILES.MAX_IMAGE_PATCHES 0 turns it off."
        )
    return chosen


def _choose_handed(
    cfg: CfgNode, model: SpdlDetector, images: TaggedSet, seeds: Sequence[ScoredBoxes]
) -> list[int]:
    """SPDL.OBJECTS.HANDED, and the classes that turn out so. A run keeps what its origin found."""
    handed, unseen = set(cfg.SPDL.OBJECTS.HANDED), range(len(images.classes))
    if cfg.SPDL.CONTINUE.RUN:
        origin = continued_model(cfg)
        handed |= set(origin.config().SPDL.OBJECTS.HANDED)
        unseen = unseen[len(origin.classes()) :]
    # A backbone that learns could answer otherwise when the run is resumed.
    if cfg.SPDL.OBJECTS.PRIOR and model.frozen:
        handed |= set(find_handed(model, images.records, seeds, unseen))
    if names := [name for label, name in enumerate(images.classes) if label in handed]:
        logger.info(f"These look different in a mirror, and are not flipped: {', '.join(names)}.")
    return sorted(handed)


def prepare(cfg: CfgNode, model: SpdlDetector, data: RunData, *, resuming: bool) -> Prepared:
    """With `resuming`, the seed boxes come from the run folder."""
    for note in data.notes:
        logger.warning(note)
    if cfg.DATASETS.PROPOSAL_FILES_TRAIN and not model.needs_proposals:
        logger.warning(
            "This detector learns its own proposals. To train on those of the proposal files, "
            "use the config 'selfpaced'."
        )
    began = time.perf_counter()
    model.resize = replace(model.resize, white_level=_choose_white_level(cfg, data))
    patches = choose_patches(cfg, model, data, resuming=resuming)
    model.resize = replace(model.resize, patches=patches)
    source, test_sources = open_sources(cfg, model, data)
    cached = time.perf_counter()
    seeding = source if resuming else _for_seeding(cfg, model, data, source)
    evidence = gather_evidence(cfg, model, seeding, data, resuming=resuming)
    samples = evidence.believed(data.train.records) if evidence else list(data.train.records)
    believed = TaggedSet(data.classes, list(samples))
    seeds = (
        load_seed_boxes(cfg) if resuming else make_seed_boxes(cfg, model, data, believed, seeding)
    )
    if model.heeds_handedness:
        model.handed = on_main_rank(lambda: _choose_handed(cfg, model, believed, seeds))
        source = replace(source, handed=frozenset(model.handed))
    seconds = {
        "proposals_and_features": cached - began,
        "first_boxes": time.perf_counter() - cached,
    }
    if cfg.SPDL.MIRRORED_MEMBERS:
        flipped = (boxes.flipped(x.width) for boxes, x in zip(seeds, samples, strict=True))
        seeds = Spool(chain(seeds, flipped))
        samples += [
            replace(x, flipped=True, verdicts=x.verdicts and x.verdicts.flipped(x.width))
            for x in samples
        ]
    return Prepared(cfg, model, data, source, test_sources, samples, seeds, seconds, evidence)
