"""A run's seed boxes: made from its tags, or taken from another run."""

import logging
from collections.abc import Sequence
from functools import partial

from detectron2.config import CfgNode

from ..data.source import ImageSource
from ..errors import SpdlError
from ..modeling.meta_arch import SpdlDetector
from ..runs.extents import write_extents
from ..runs.folder import ModelFolder, Seeds
from ..seeding.pipeline import seed
from ..seeding.refine.calibration import calibrate
from ..seeding.refine.masks import tighten
from ..seeding.sources.base import Context
from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..structures.records import TaggedSet
from ..utils.passes import on_main_rank
from ..utils.spool import Spool, SpooledDict
from .continuing import asked_extents, continued_model, inherited_extents, inherited_seeds
from .datasets import RunData
from .edges import refine_seeds, tune_edges

logger = logging.getLogger(__name__)


def _backbone_digest(model: SpdlDetector) -> str:
    return model.pretrained_digest if model.frozen else ""


def _share_init(cfg: CfgNode, model: SpdlDetector, data: RunData) -> Sequence[ScoredBoxes]:
    """The seed boxes of SPDL.INIT.FROM_RUN. Unless Init is retrained, this loads its W0 too."""
    origin, theirs = ModelFolder(cfg.SPDL.INIT.FROM_RUN), data.train
    stored = on_main_rank(origin.seeds)
    if cfg.SPDL.TRAIN_SUBSET and stored.images_digest != theirs.digest():
        theirs = data.training_set()  # A subset may start from the whole set's run.
    if stored.images_digest != theirs.digest():
        raise SpdlError(
            f"SPDL.INIT.FROM_RUN: {origin.path} was trained on other images or tags. "
            "Use a run that has the same, or leave the key empty."
        )
    if not cfg.SPDL.INIT.RETRAIN:
        if stored.backbone_digest != _backbone_digest(model):
            raise SpdlError(
                f"SPDL.INIT.FROM_RUN: the W0 of {origin.path} is for other frozen weights. "
                "With SPDL.INIT.RETRAIN True, this run takes its seed boxes alone."
            )
        model.restore(on_main_rank(origin.init_weights), origin.path)
    names = (record.file_name for record in theirs.records)
    places = dict(zip(names, range(len(stored.boxes)), strict=True))
    return Spool(stored.boxes[places[record.file_name]] for record in data.train.records)


def _seed_from_tags(context: Context, images: TaggedSet) -> Sequence[ScoredBoxes]:
    """A continued run passes its labels on as seeds. Verified images get seeds too, for comparing
    with their boxes, but only if the others need seeding anyway."""
    cfg, model, records = context.cfg, context.model, images.records
    latent = {index for index, x in enumerate(records) if x.tags and x.verified is None}
    if not latent:
        return [NO_BOXES] * len(records)
    seeds: SpooledDict[ScoredBoxes] = SpooledDict()
    extents = []
    if cfg.SPDL.CONTINUE.RUN:
        seeds = on_main_rank(lambda: inherited_seeds(cfg, images))
        extents = on_main_rank(lambda: inherited_extents(cfg, images))
    rough = [index for index, x in enumerate(records) if x.tags and index not in seeds]
    if latent.intersection(rough):
        found, extents = seed(context, images, rough, asked_extents(cfg))
        seeds.update(zip(rough, found, strict=True))
    else:
        rough = []
    if extents:
        on_main_rank(partial(write_extents, ModelFolder(cfg.OUTPUT_DIR), extents))
    elif asked_extents(cfg):
        logger.warning("SPDL.OBJECTS.EXTENTS has no effect: this run has no object prior.")

    if cfg.SPDL.CONTINUE.RUN and _refiner_is_new(cfg, images):
        rough = list(seeds)
    own, found = [records[index] for index in rough], Spool(seeds[index] for index in rough)
    if rough and model.edges:
        found = refine_seeds(model, context.source, own, found)
    if rough and context.sam:
        found = tighten(context, context.sam, own, found)
    seeds.update(zip(rough, found, strict=True))
    return Spool(seeds.get(index, NO_BOXES) for index in range(len(records)))


def _refiner_is_new(cfg: CfgNode, images: TaggedSet) -> bool:
    """Whether inherited seeds need refining again: SAM has joined, or the edges have been tuned."""
    if cfg.SPDL.MASKS.ENABLED:
        return not on_main_rank(lambda: continued_model(cfg).config().SPDL.MASKS.ENABLED)
    # Without rounds, as in a quick retraining, refining the final labels is enough.
    return cfg.SPDL.ITERATIONS > 0 and any(record.verified for record in images.records)


def _apply_verified(seeds: Sequence[ScoredBoxes], images: TaggedSet) -> Sequence[ScoredBoxes]:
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
    return Spool(
        calibration.apply(found, record) if record.verified is None else record.verified
        for found, record in zip(seeds, images.records, strict=True)
    )


def make_seed_boxes(
    cfg: CfgNode, model: SpdlDetector, data: RunData, believed: TaggedSet, source: ImageSource
) -> Sequence[ScoredBoxes]:
    """Each training image's seed boxes, which are also stored in the run folder.

    `believed` is the training set with the tags that the evidence leaves it.
    """
    if unknown := asked_extents(cfg).keys() - set(data.classes):
        raise SpdlError(f"SPDL.OBJECTS.EXTENTS names '{min(unknown)}', which is not a class here.")
    tune_edges(model, source, data.train.records, cfg.SPDL.EDGES.TUNING_STEPS, max(cfg.SEED, 0))
    if cfg.SPDL.INIT.FROM_RUN:
        seeds = _share_init(cfg, model, data)
    else:
        seeds = _seed_from_tags(Context(cfg, model, source, data.cache), believed)
    seeds = _apply_verified(seeds, data.train)
    pairs = zip(seeds, data.train.records, strict=True)
    seeds = Spool(x.verdicts.apply(found) if x.verdicts else found for found, x in pairs)
    stored = Seeds(seeds, data.train.digest(), _backbone_digest(model), model.resize.patches)
    on_main_rank(partial(ModelFolder(cfg.OUTPUT_DIR).save_seeds, stored))
    return seeds


def load_seed_boxes(cfg: CfgNode) -> Sequence[ScoredBoxes]:
    return on_main_rank(lambda: ModelFolder(cfg.OUTPUT_DIR).seeds().boxes)
