"""Weighing a run's tags against held-out evidence, before any seed box is made from them."""

import logging

import numpy as np
from detectron2.config import CfgNode
from detectron2.evaluation import inference_context

from ..data.source import ImageSource
from ..methods.evidence.beliefs import weigh_tags
from ..methods.evidence.clusters import with_untagged_named
from ..methods.evidence.segments import Segments, pool_segments
from ..modeling.meta_arch import SpdlDetector
from ..runs.evidence import read_evidence, write_evidence
from ..runs.folder import ModelFolder
from ..seeding.main_objects import main_looks
from ..seeding.sources.base import Context
from ..structures.evidence import TagEvidence, class_mask
from ..structures.records import ImageRecord, TaggedSet
from ..utils.passes import gather_shards, map_batches, my_shard, on_main_rank
from ..utils.spool import Spool
from .datasets import RunData

logger = logging.getLogger(__name__)


def _settled(images: TaggedSet) -> np.ndarray:
    """(N, K): where a person has given boxes, confirmed one, or answered the audit."""
    settled = class_mask([x.settled for x in images.records], len(images.classes))
    for row, record in zip(settled, images.records, strict=True):
        row |= record.verified is not None
        if record.verdicts:
            row[record.verdicts.confirmed.classes] = True
    return settled


def _segments(model: SpdlDetector, source: ImageSource, images: TaggedSet) -> Segments:
    # The coarsest map has the most meaning. Of equal ones, the first is the backbone's output.
    level = max(model.strides, key=model.strides.__getitem__)

    def pool(batch: list[ImageRecord]) -> list[np.ndarray]:
        return [pool_segments(maps[level]) for maps in source.features(model, batch)]

    with inference_context(model):
        shard = my_shard(images.records)
        return gather_shards(map_batches(pool, shard, model.input_size, "Tags", model.device))


def _log(evidence: TagEvidence, images: TaggedSet) -> None:
    tagged = class_mask(images.tags, len(images.classes))
    latent = class_mask([x.latent_tags for x in images.records], len(images.classes))
    if frames := latent.any(axis=1).sum():
        shown = (latent & evidence.present).any(axis=1)
        unsure = (latent & evidence.unknown).any(axis=1) & ~shown
        logger.info(
            f"Of the {frames} frames of tagged groups, {shown.sum()} seem to show their class, and "
            f"{frames - shown.sum() - unsure.sum()} not to. The rounds decide the other "
            f"{unsure.sum()}."
        )
    if doubted := evidence.left_out(images.records):
        logger.info(
            f"{doubted} of the tags look wrong. Training leaves them out, unless "
            "the detector comes to find their objects."
        )
    if evidence.is_incomplete:
        logger.info("Many images seem to show classes that they are not tagged with.")
    if added := (evidence.present & ~tagged).sum():
        logger.info(f"Training adds {added} tags for classes that are plainly there.")


def gather_evidence(
    cfg: CfgNode, model: SpdlDetector, source: ImageSource, data: RunData, *, resuming: bool
) -> TagEvidence | None:
    """None if it is turned off, or there is nothing to weigh. It is stored in the run folder."""
    run, options, images = ModelFolder(cfg.OUTPUT_DIR), cfg.SPDL.EVIDENCE, data.train
    if resuming:
        return on_main_rank(lambda: read_evidence(run))
    settled = _settled(images)
    # Whatever the recipe, a group's tag must not be forced on all of its frames.
    is_wanted = options.ENABLED or any(x.latent_tags for x in images.records)
    if not is_wanted or settled.all() or not any(images.tags):
        on_main_rank(lambda: write_evidence(run, None))
        return None
    segments = _segments(model, source, images)
    # A continued detector finds the objects itself, which spares seeding them.
    add_tags, views = options.ENABLED and not cfg.SPDL.CONTINUE.RUN, None
    overrule = options.ENABLED and options.OVERRULE
    has_untagged = any(len(x.unknown) == len(images.classes) for x in images.records)
    context = Context(cfg, model, source, data.cache)
    if add_tags and has_untagged and (found := main_looks(context, images.records)):
        pairs = zip(segments, found, strict=True)
        views = Spool(np.vstack([whole.mean(axis=0), looks]) for whole, looks in pairs)

    def weigh() -> TagEvidence:
        evidence = weigh_tags(
            segments, images.records, settled, overrule=overrule, add_tags=add_tags
        )
        if views:
            evidence = with_untagged_named(evidence, images.records, views)
        write_evidence(run, evidence)
        _log(evidence, images)
        return evidence

    return on_main_rank(weigh)
