"""A run's seed boxes: made from its tags, or taken from another run."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from detectron2.config import CfgNode

from ..data.source import ImageSource
from ..errors import SpdlError
from ..methods.scorer import Scorer, map_scorers
from ..modeling.meta_arch import SpdlDetector
from ..modeling.two_stage.model import SpdlTwoStage
from ..runs.extents import ClassExtent, read_extents, write_extents
from ..runs.folder import ModelFolder, Seeds
from ..seeding.calibration import calibrate
from ..seeding.class_maps import ClassMapSeeder
from ..seeding.crops import CropSeeder
from ..seeding.extents import choose_extents
from ..seeding.masks import refine_seeds
from ..seeding.objects import FoundObjects, NamedObjects, object_finder
from ..seeding.resolution import typical_side
from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..structures.records import ImageRecord, TaggedSet
from ..utils.passes import on_main_rank
from ..utils.spool import Spool, SpooledDict
from .continuing import asked_extents, continued_model, inherited_seeds
from .datasets import RunData
from .edge_tuning import tune_edges

logger = logging.getLogger(__name__)
SEEDERS = {"class_maps": ClassMapSeeder, "crops": CropSeeder}


def _backbone_digest(model: SpdlDetector) -> str:
    return model.pretrained_digest if model.frozen else ""


def _share_init(cfg: CfgNode, model: SpdlDetector, data: RunData) -> Sequence[ScoredBoxes]:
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
    places = dict(zip(names, range(len(stored.boxes)), strict=True))
    return Spool(stored.boxes[places[record.file_name]] for record in data.train.records)


def object_sides(
    cfg: CfgNode, model: SpdlDetector, data: RunData, source: ImageSource
) -> list[float]:
    """A quick estimate of how many patches the objects span, for a sample of the images.

    A small mark on a large object does not make that object small, so extents are chosen first.
    """
    seeder, images = ClassMapSeeder(cfg, model, source, data.cache), data.train
    peaks = on_main_rank(lambda: seeder.quick_look(images))
    found: Mapping[int, ScoredBoxes] = peaks
    if finder := object_finder(cfg, model, source, data.cache):
        objects = finder(images, seeder.random_seed)
        found, _ = choose_extents(images, peaks, (), objects, asked_extents(cfg))
    return [typical_side(found[x], images.records[x], model.resize.patches) for x in peaks]


def _choose_extents(
    cfg: CfgNode,
    objects: FoundObjects,
    images: TaggedSet,
    first: Mapping[int, ScoredBoxes],
    inherited: Collection[int],
) -> tuple[Mapping[int, ScoredBoxes], list[ClassExtent]]:
    asked, earlier = asked_extents(cfg), []
    if cfg.SPDL.CONTINUE.RUN:  # Its classes come first, and may have new names.
        origin = continued_model(cfg)
        names = dict(zip(on_main_rank(origin.classes), images.classes, strict=False))
        earlier = [
            replace(x, name=names[x.name]) for x in on_main_rank(partial(read_extents, origin))
        ]
    seeds, extents = choose_extents(images, first, inherited, objects, asked, earlier)
    on_main_rank(partial(write_extents, ModelFolder(cfg.OUTPUT_DIR), extents))
    if whole := [x.name for x in extents if x.takes_objects]:
        logger.info(f"{len(whole)} of {len(extents)} classes take the object prior's boxes.")
    if doubtful := [x.name for x in extents if x.in_doubt]:
        logger.info(
            f"Tags cannot tell whether the part or the whole is meant for: {', '.join(doubtful)}. "
            "Choose in `spdl review`, or box one image of each."
        )
    return seeds, extents


def _origin_has_masks(cfg: CfgNode) -> bool:
    return on_main_rank(lambda: continued_model(cfg).config().SPDL.MASKS.ENABLED)


def _seed_from_tags(
    cfg: CfgNode, model: SpdlDetector, data: RunData, images: TaggedSet, source: ImageSource
) -> Sequence[ScoredBoxes]:
    """Sources of boxes, the choice among them, and then a refiner.

    A continued run passes its labels on as seeds. Verified images get seeds too, for comparing
    with their boxes, but only if the seeder has to run anyway.
    """
    seeds: SpooledDict[ScoredBoxes] = SpooledDict()
    if cfg.SPDL.CONTINUE.RUN:
        seeds = on_main_rank(lambda: inherited_seeds(cfg, images))
    inherited = set(seeds)
    latent = {index for index, x in enumerate(images.records) if x.tags and x.verified is None}
    if not latent:
        return [NO_BOXES] * len(images.records)

    seeder = SEEDERS[cfg.SPDL.FIRST_BOXES.METHOD](cfg, model, source, data.cache)
    missing = [index for index, x in enumerate(images.records) if x.tags and index not in seeds]
    if latent.intersection(missing):
        found = seeder(images, [images.records[index] for index in missing])
        seeds.update(zip(missing, found, strict=True))

    extents: list[ClassExtent] = []
    by_image: Mapping[int, NamedObjects] = {}
    unchanged = inherited
    if finder := object_finder(cfg, model, source, data.cache):
        objects = finder(images, seeder.random_seed)
        chosen, extents = _choose_extents(cfg, objects, images, seeds, inherited)
        seeds.update(chosen)
        by_image, unchanged = objects.by_image, inherited.difference(chosen)
    elif asked_extents(cfg):
        logger.warning("SPDL.OBJECTS.EXTENTS has no effect: this run has no object prior.")

    # What is inherited was refined already, unless the refiner is new or has been tuned since.
    has_masks = cfg.SPDL.MASKS.ENABLED
    if has_masks:
        is_new = bool(inherited) and not _origin_has_masks(cfg)
    else:  # Without rounds, as in a quick retraining, refining the final labels is enough.
        is_new = cfg.SPDL.ITERATIONS > 0 and any(record.verified for record in images.records)
    rough = [index for index in seeds if is_new or index not in unchanged]
    records = [images.records[index] for index in rough]
    found = Spool(seeds[index] for index in rough)
    if rough and has_masks:
        whole = {images.classes.index(x.name) for x in extents if x.takes_objects}
        # A class that keeps to its class maps does so because the prior would mislead it.
        backed = {images.classes.index(x.name) for x in extents if x.source == "both"}
        named = Spool(by_image[x].scored(backed) if x in by_image else NO_BOXES for x in rough)
        found = refine_seeds(seeder, images, records, found, named, whole)
    elif rough and isinstance(model, SpdlTwoStage) and model.edges:
        found = _refine_edges(model, source, records, found)
    seeds.update(zip(rough, found, strict=True))
    return Spool(seeds.get(index, NO_BOXES) for index in range(len(images.records)))


def _refine_edges(
    model: SpdlDetector,
    source: ImageSource,
    records: list[ImageRecord],
    seeds: Sequence[ScoredBoxes],
) -> Sequence[ScoredBoxes]:
    def visit(indices: list[int], scorer: Scorer) -> list[ScoredBoxes]:
        own = [seeds[index] for index in indices]
        chosen = [~(x.candidate | x.ignore) for x in own]
        return scorer.refine_boxes(own, chosen)

    return map_scorers(model, source, records, visit, "Edges")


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
    if isinstance(model, SpdlTwoStage):
        steps = cfg.SPDL.EDGES.TUNING_STEPS
        tune_edges(model, source, data.train.records, steps, max(cfg.SEED, 0))
    if cfg.SPDL.INIT.FROM_RUN:
        seeds = _share_init(cfg, model, data)
    else:
        seeds = _seed_from_tags(cfg, model, data, believed, source)
    seeds = _apply_verified(seeds, data.train)
    pairs = zip(seeds, data.train.records, strict=True)
    seeds = Spool(x.verdicts.apply(found) if x.verdicts else found for found, x in pairs)
    stored = Seeds(seeds, data.train.digest(), _backbone_digest(model), model.resize.patches)
    on_main_rank(partial(ModelFolder(cfg.OUTPUT_DIR).save_seeds, stored))
    return seeds


def load_seed_boxes(cfg: CfgNode) -> Sequence[ScoredBoxes]:
    return on_main_rank(lambda: ModelFolder(cfg.OUTPUT_DIR).seeds().boxes)
