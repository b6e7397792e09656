"""Passes of the current network over a set of images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..methods.base import Method, Mined, MiningBatch, Phase
from ..methods.evidence.guesses import find_guesses
from ..methods.scorer import Scorer, map_scorers
from ..structures.boxes import NO_BOXES, Regions, ScoredBoxes, iou_xyxy
from .prepare import Prepared

_FOUND_SCORE = 0.05
_SEED_IOU = 0.98


@dataclass(frozen=True)
class Findings:
    """What the network sees in one image, whatever the method makes of it."""

    top_boxes: ScoredBoxes  # The top box of each tag.
    found: ScoredBoxes  # The top box of each class that scores at all, tagged or not.

    @staticmethod
    def from_regions(regions: Regions, tags: Sequence[int]) -> "Findings":
        seen = np.flatnonzero(regions.scores.max(axis=0) > _FOUND_SCORE).tolist()
        return Findings(regions.top_boxes(tags), regions.top_boxes(seen))


def _refined(image: Scorer, found: ScoredBoxes, seeds: ScoredBoxes) -> ScoredBoxes:
    """With its sure boxes on the pixels' edges. One that lies on a seed box is there already."""
    overlaps = iou_xyxy(found.boxes, seeds.without_candidates().sure().boxes)
    chosen = ~found.ignore & (overlaps.max(axis=1, initial=0) < _SEED_IOU)
    return image.refine_boxes([found], [chosen])[0] if chosen.any() else found


def _or_seeds(found: ScoredBoxes, regions: Regions, seeds: ScoredBoxes) -> ScoredBoxes:
    """A class for which the detector offers no box at all keeps its seed boxes, with no score.

    That happens with a stock detector, which reports only what passes its threshold.
    """
    is_missed = ~regions.scores.any(axis=0)[found.classes]
    if not is_missed.any():
        return found
    kept = seeds.without_candidates()
    kept = kept[np.isin(kept.classes, found.classes[is_missed])]
    return ScoredBoxes.join([found[~is_missed], replace(kept, scores=np.zeros(len(kept)))])


def mine_samples(
    prepared: Prepared,
    method: Method,
    phase: Phase,
    random_seed: Callable[[int], int],
    *,
    with_findings: bool,
) -> Sequence[tuple[Mined, Findings | None]]:
    """One pass both mines with the network that `phase` left and, if asked, notes what it sees.

    A verified image's boxes are its given ones, whatever the method finds in it.
    """

    nms_iou = prepared.cfg.MODEL.ROI_HEADS.NMS_THRESH_TEST

    def complete(mined: Mined, image: Scorer, regions: Regions | None, seeds: ScoredBoxes) -> Mined:
        """With guesses at the unknown classes, refined, and with what a person said of them."""
        (record,), guesses = image.records, NO_BOXES
        boxes = _or_seeds(mined.boxes, regions, seeds) if regions else mined.boxes
        if regions and record.unknown:
            guesses = find_guesses(regions, record.unknown, boxes, nms_iou)
        boxes, guesses = (_refined(image, x, seeds) for x in (boxes, guesses))
        if record.verdicts:
            boxes, guesses = record.verdicts.apply(boxes), record.verdicts.unjudged(guesses)
        return replace(mined, boxes=boxes, guesses=guesses)

    def visit(indices: list[int], scorer: Scorer) -> list[tuple[Mined, Findings | None]]:
        has_unknown = any(record.unknown for record in scorer.records)
        reads_regions = with_findings or method.reads_regions or has_unknown
        regions = scorer.score_proposals() if reads_regions else None
        seeds = [prepared.seeds[index] for index in indices]
        batch = MiningBatch(indices, scorer.records, seeds, regions, scorer, random_seed)
        results: list[tuple[Mined, Findings | None]] = []
        for row, mined in enumerate(method.mine(batch, phase)):
            own, findings = regions[row] if regions else None, None
            if own and with_findings:
                findings = Findings.from_regions(own, prepared.given_tags(indices[row]))
            if scorer.records[row].verified is None:
                results.append((complete(mined, scorer.only(row), own, seeds[row]), findings))
            else:
                results.append((Mined(seeds[row]), findings))
        return results

    return map_scorers(prepared.model, prepared.source, prepared.samples, visit, "Mining")
