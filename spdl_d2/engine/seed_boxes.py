"""A run's seed boxes: made from its tags, or taken from another run."""

import logging
from functools import partial

from detectron2.config import CfgNode

from ..data.source import ImageSource
from ..errors import SpdlError
from ..modeling.meta_arch import SpdlDetector
from ..runs.folder import ModelFolder, Seeds
from ..seeding.calibration import calibrate
from ..seeding.class_maps import ClassMapSeeder
from ..seeding.crops import CropSeeder
from ..seeding.masks import refine_seeds
from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..structures.records import TaggedSet
from ..utils.passes import on_main_rank
from .continuing import inherited_seeds
from .datasets import RunData

logger = logging.getLogger(__name__)
SEEDERS = {"class_maps": ClassMapSeeder, "crops": CropSeeder}


def _backbone_digest(model: SpdlDetector) -> str:
    return model.pretrained_digest if model.frozen else ""


def _share_init(cfg: CfgNode, model: SpdlDetector, data: RunData) -> list[ScoredBoxes]:
    """The seed boxes of SPDL.INIT.FROM_RUN. Unless Init is retrained, this loads its W0 too."""
    origin, theirs = ModelFolder(cfg.SPDL.INIT.FROM_RUN), data.train
    stored = on_main_rank(origin.seeds)
    if cfg.SPDL.TRAIN_SUBSET and stored.images_digest != theirs.digest():
        theirs = data.training_set()  # A subset may start from the whole set's run.
    if stored.images_digest != theirs.digest() or stored.backbone_digest != _backbone_digest(model):
        raise SpdlError(
            f"SPDL.INIT.FROM_RUN: {origin.path} was trained on other images, tags or frozen "
            "weights. Use a run that has the same, or leave the key empty."
        )
    if not cfg.SPDL.INIT.RETRAIN:
        model.restore(on_main_rank(origin.init_weights), origin.path)
    names = (record.file_name for record in theirs.records)
    found = dict(zip(names, stored.boxes, strict=True))
    return [found[record.file_name] for record in data.train.records]


def _seed_from_tags(
    cfg: CfgNode, model: SpdlDetector, data: RunData, images: TaggedSet, source: ImageSource
) -> list[ScoredBoxes]:
    """Seeds for the images that a continued run does not pass on. Verified images get some too,
    for comparing with their boxes, but only if the seeder has to run anyway."""
    records, seeds = images.records, {}
    if cfg.SPDL.CONTINUE.RUN:
        seeds = on_main_rank(lambda: inherited_seeds(cfg, images))
    missing = [index for index, x in enumerate(records) if x.tags and index not in seeds]
    if any(records[index].verified is None for index in missing):
        seeder = SEEDERS[cfg.SPDL.FIRST_BOXES.METHOD](cfg, model, source, data.cache)
        found = seeder(images, [records[index] for index in missing])
        if cfg.SPDL.MASKS.ENABLED:
            found = refine_seeds(seeder, [records[index] for index in missing], found)
        seeds |= zip(missing, found, strict=True)
    return [seeds.get(index, NO_BOXES) for index in range(len(records))]


def _apply_verified(seeds: list[ScoredBoxes], images: TaggedSet) -> list[ScoredBoxes]:
    """Given boxes replace their images' seeds, and correct those of the other images."""
    if all(record.verified is None for record in images.records):
        return seeds
    calibration = calibrate(seeds, images.records, len(images.classes))
    for name, trusted in zip(images.classes, calibration.trusted, strict=True):
        if not trusted:
            logger.info(
                f"Most boxes found from the tags of '{name}' disagree with the given ones, so "
                "Init learns this class from the given boxes alone."
            )
    return [
        calibration.apply(found, record) if record.verified is None else record.verified
        for found, record in zip(seeds, images.records, strict=True)
    ]


def make_seed_boxes(
    cfg: CfgNode, model: SpdlDetector, data: RunData, believed: TaggedSet, source: ImageSource
) -> list[ScoredBoxes]:
    """Each training image's seed boxes, which are also stored in the run folder.

    `believed` is the training set with the tags that the evidence leaves it.
    """
    if cfg.SPDL.INIT.FROM_RUN:
        seeds = _share_init(cfg, model, data)
    else:
        seeds = _seed_from_tags(cfg, model, data, believed, source)
    seeds = _apply_verified(seeds, data.train)
    pairs = zip(seeds, data.train.records, strict=True)
    seeds = [x.verdicts.apply(found) if x.verdicts else found for found, x in pairs]
    stored = Seeds(seeds, data.train.digest(), _backbone_digest(model), model.resize.patches)
    on_main_rank(partial(ModelFolder(cfg.OUTPUT_DIR).save_seeds, stored))
    return seeds


def load_seed_boxes(cfg: CfgNode) -> list[ScoredBoxes]:
    return on_main_rank(lambda: ModelFolder(cfg.OUTPUT_DIR).seeds().boxes)
