"""From what a method selected to the samples that a phase trains on."""

from collections.abc import Sequence

import numpy as np
from detectron2.config import CfgNode

from ..errors import SpdlError
from ..methods.base import Selection
from ..methods.selfpaced.init_set import cap_class
from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..structures.records import ImageRecord
from .prepare import Prepared

_MOST_REPEATS = 20  # Of a verified image in one pass; beyond that, it is only memorised.


def tagged_samples(samples: Sequence[ImageRecord]) -> list[int]:
    """T of Algorithm 1: the indices of the samples whose boxes are latent."""
    return [index for index, x in enumerate(samples) if x.tags and x.verified is None]


def initial_selection(prepared: Prepared) -> Selection:
    """Init's set: every tagged sample's likeliest seed boxes."""
    tagged, classes = tagged_samples(prepared.samples), prepared.data.classes
    seeds = [prepared.seeds[index].without_candidates() for index in tagged]
    copies = len(prepared.samples) // len(prepared.data.train.records)
    for name, limit in prepared.cfg.SPDL.INIT.CLASS_CAPS:
        if name not in classes:
            raise SpdlError(f"SPDL.INIT.CLASS_CAPS names '{name}', which is not a class here.")
        seeds = cap_class(seeds, classes.index(name), copies * limit)
    return {index: boxes for index, boxes in zip(tagged, seeds, strict=True) if len(boxes.sure())}


def complete_selection(
    selected: Selection, prepared: Prepared, title: str, random: np.random.Generator
) -> Selection:
    """Add the boxes that a person gave or confirmed, and up to as many negatives as samples."""
    samples = prepared.samples
    verified = {i: prepared.seeds[i] for i, x in enumerate(samples) if x.verified is not None}
    confirmed = {i: x.verdicts.confirmed for i, x in enumerate(samples) if x.verdicts}
    selection = {i: boxes for i, boxes in confirmed.items() if len(boxes)} | selected | verified
    if not selection:
        raise SpdlError(
            f"No image was selected for {title}. Check that images have tags; then train Init "
            "for longer (SPDL.INIT.MIN_STEPS), raise SPDL.FIRST_RATIO, or use SPDL.PROTOCOL "
            "per_class, which always selects some."
        )
    negatives = [index for index, x in enumerate(samples) if x.is_negative and x.verified is None]
    if negatives and not prepared.cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS:
        selection |= dict.fromkeys(random.permutation(negatives)[: len(selection)], NO_BOXES)
    return {int(index): selection[index] for index in sorted(selection)}


def one_pass(
    cfg: CfgNode, samples: Sequence[ImageRecord], selection: Selection
) -> list[tuple[ImageRecord, ScoredBoxes]]:
    """The selection's samples, with the verified ones repeated up to SPDL.VERIFIED_SHARE."""
    pairs = [(samples[index], boxes) for index, boxes in selection.items()]
    verified = [pair for pair in pairs if pair[0].verified is not None or pair[0].verdicts]
    if not verified:
        return pairs
    share, others = cfg.SPDL.VERIFIED_SHARE, len(pairs) - len(verified)
    wanted = others * share / max(1 - share, 1e-9)
    repeats = int(np.clip(round(wanted / len(verified)), 1, _MOST_REPEATS))
    return pairs + verified * (repeats - 1)
