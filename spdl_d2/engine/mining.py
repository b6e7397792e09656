"""Passes of the current network over a set of images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from detectron2.evaluation import inference_context

from ..data.source import ImageSource
from ..methods.base import Method, Mined, MiningBatch, Phase
from ..methods.evidence.guesses import find_guesses
from ..methods.scorer import Scorer
from ..modeling.meta_arch import SpdlDetector
from ..structures.boxes import NO_BOXES, Regions, ScoredBoxes
from ..structures.records import ImageRecord
from ..utils.passes import gather_shards, map_batches, my_shard
from .prepare import Prepared

Result = TypeVar("Result")
_FOUND_SCORE = 0.05


@dataclass(frozen=True)
class Findings:
    """What the network sees in one image, whatever the method makes of it."""

    top_boxes: ScoredBoxes  # The top box of each tag.
    found: ScoredBoxes  # The top box of each class that scores at all, tagged or not.

    @staticmethod
    def from_regions(regions: Regions, tags: Sequence[int]) -> "Findings":
        seen = np.flatnonzero(regions.scores.max(axis=0) > _FOUND_SCORE).tolist()
        return Findings(regions.top_boxes(tags), regions.top_boxes(seen))


def map_scorers(
    model: SpdlDetector,
    source: ImageSource,
    records: Sequence[ImageRecord],
    visit: Callable[[list[int], Scorer], Sequence[Result]],
    label: str,
) -> list[Result]:
    """A result for every record, from `visit(indices, scorer)` on batches. Ranks share the work."""

    def load_and_visit(indices: list[int]) -> Sequence[Result]:
        return visit(indices, Scorer.load(model, source, [records[index] for index in indices]))

    def size_of(index: int) -> tuple[int, int]:
        return model.input_size(records[index])

    with inference_context(model):
        shard = my_shard(range(len(records)))
        return gather_shards(map_batches(load_and_visit, shard, size_of, label, model.device))


def mine_samples(
    prepared: Prepared,
    method: Method,
    phase: Phase,
    random_seed: Callable[[int], int],
    *,
    with_findings: bool,
) -> list[tuple[Mined, Findings | None]]:
    """One pass both mines with the network that `phase` left and, if asked, notes what it sees.

    A verified image's boxes are its given ones, whatever the method finds in it.
    """

    nms_iou = prepared.cfg.MODEL.ROI_HEADS.NMS_THRESH_TEST

    def complete(mined: Mined, image: Scorer, regions: Regions | None) -> Mined:
        """With guesses at the unknown classes, refined, and with what a person said of them."""
        (record,), guesses = image.records, NO_BOXES
        if regions and record.unknown:
            guesses = find_guesses(regions, record.unknown, mined.boxes, nms_iou)
        boxes, guesses = (
            image.refine_boxes([x])[0] if len(x) else x for x in (mined.boxes, guesses)
        )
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
                results.append((complete(mined, scorer.only(row), own), findings))
            else:
                results.append((Mined(seeds[row]), findings))
        return results

    return map_scorers(prepared.model, prepared.source, prepared.samples, visit, "Mining")
