"""From what a method selected to the samples that a phase trains on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from detectron2.config import CfgNode

from ..errors import SpdlError
from ..methods.base import Mined, Selection
from ..methods.evidence.guesses import LEAST_SCORE, admission_bars, reaching
from ..methods.selfpaced.init_set import cap_class
from ..structures.boxes import NO_BOXES, ScoredBoxes
from ..structures.records import ImageRecord
from ..utils.spool import Spool
from .holding_out import unseen_images
from .prepare import Prepared

_MOST_REPEATS = 20  # Of a verified image in one pass; beyond that, it is only memorised.


def tagged_samples(samples: Sequence[ImageRecord]) -> list[int]:
    """T of Algorithm 1: the indices of the samples whose boxes are latent."""
    return [index for index, x in enumerate(samples) if x.tags and x.verified is None]


def _believed_seeds(prepared: Prepared, index: int) -> ScoredBoxes:
    """Seeds that come from another run may be of a tag that this one doubts."""
    sample, seeds = prepared.samples[index], prepared.seeds[index].without_candidates()
    unknown = set(sample.unknown) - set(prepared.given_tags(index))
    return seeds[np.isin(seeds.classes, [*sample.tags, *unknown])]


def _bars(prepared: Prepared, mined: Sequence[Mined], ratio: float) -> np.ndarray:
    tagged = (mined[index].boxes for index in tagged_samples(prepared.samples))
    return admission_bars(tagged, ratio, len(prepared.data.classes))


def with_guesses(
    selected: Selection, prepared: Prepared, mined: Sequence[Mined], ratio: float
) -> Selection:
    """Add the objects of unknown classes that are as easy as the easiest `ratio` of the tags."""
    bars, selection = _bars(prepared, mined, ratio), dict(selected)
    for index, (sample, found) in enumerate(zip(prepared.samples, mined, strict=True)):
        # A tagged image that the method passed over would come without its tags' boxes.
        if len(admitted := reaching(found.guesses, bars)) and (
            index in selected or not sample.tags
        ):
            own = selected.get(index, sample.verdicts.confirmed if sample.verdicts else NO_BOXES)
            selection[index] = ScoredBoxes.join([own, admitted])
    return selection


def final_labels(prepared: Prepared, mined: Sequence[Mined]) -> Sequence[Mined]:
    """The last stage's boxes. A tag that was given and believed gets one at any score."""
    bars = _bars(prepared, mined, prepared.cfg.SPDL.LAST_RATIO)
    labels: Spool[Mined] = Spool()
    for index, found in enumerate(mined):
        if prepared.samples[index].verified is None:
            is_given = np.isin(np.arange(len(bars)), prepared.given_tags(index))
            own = reaching(found.boxes, np.where(is_given, -np.inf, LEAST_SCORE))
            guesses = reaching(found.guesses, np.where(is_given, LEAST_SCORE, bars))
            found = replace(found, boxes=ScoredBoxes.join([own, guesses.sure().plain()]))
        labels.append(found)
    return labels


def initial_selection(prepared: Prepared) -> Selection:
    """Init's set: every sample's likeliest seed boxes."""
    tagged = [index for index, x in enumerate(prepared.samples) if x.verified is None]
    seeds, classes = [_believed_seeds(prepared, index) for index in tagged], prepared.data.classes
    copies = len(prepared.samples) // len(prepared.data.train.records)
    for name, limit in prepared.cfg.SPDL.INIT.CLASS_CAPS:
        if name not in classes:
            raise SpdlError(f"SPDL.INIT.CLASS_CAPS names '{name}', which is not a class here.")
        seeds = cap_class(seeds, classes.index(name), copies * limit)
    return {index: boxes for index, boxes in zip(tagged, seeds, strict=True) if len(boxes.sure())}


def complete_selection(
    selected: Selection, prepared: Prepared, title: str, random: np.random.Generator
) -> Selection:
    """Add the boxes that a person gave or confirmed, and up to as many negatives as samples.

    The images that are held out for the thresholds are taken away.
    """
    samples, count = prepared.samples, len(prepared.data.train.records)
    unseen = set(unseen_images(prepared))
    selected = {i: boxes for i, boxes in selected.items() if i % count not in unseen}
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
    negatives = [index for index in negatives if index % count not in unseen]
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
