"""Tightening seed boxes around SAM's masks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...masks.features import SamFeatures
from ...masks.prompts import best_answers
from ...structures.boxes import ScoredBoxes
from ...structures.records import ImageRecord
from ...utils.passes import gather_shards, map_network, my_shard
from ..sources.base import Context


def tighten(
    context: Context, sam: SamFeatures, records: Sequence[ImageRecord], seeds: Sequence[ScoredBoxes]
) -> Sequence[ScoredBoxes]:
    """A box stays as it is where SAM has no good mask that fills it, as with a texture."""

    def visit(index: int) -> ScoredBoxes:
        record, own = records[index], seeds[index]
        rows, boxes = np.flatnonzero(~own.ignore & ~own.candidate), own.boxes.copy()
        answers = best_answers(sam.sam, sam(record), boxes[rows] / record.scale)
        for row, answer in zip(rows, answers, strict=True):
            if answer.fits:
                boxes[row] = answer.box * record.scale
        return replace(own, boxes=boxes)

    indices = my_shard(range(len(records)))
    return gather_shards(map_network(visit, indices, "Masks", context.model.device))
