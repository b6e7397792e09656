"""Masks for a run's final labels."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ..masks.features import SamFeatures
from ..masks.geometry import encode_mask
from ..masks.prompts import Answer, best_answers
from ..methods.base import Mined
from ..structures.boxes import ScoredBoxes, iou_xyxy
from ..structures.records import ImageRecord
from ..utils.passes import gather_shards, map_network, my_shard
from .prepare import Prepared
from .stages import Stage, StageHook

_SEED_IOU = 0.9  # A label this near to a seed box already lies around a mask.


def mask_labels(
    record: ImageRecord,
    labels: ScoredBoxes,
    answers: Iterable[Answer],
    seeds: ScoredBoxes,
    boxed_classes: Collection[int],
) -> ScoredBoxes:
    """An image's labels with their masks, and tightened around them where that is safe.

    Args:
        record: the image.
        labels: its boxes, in pixels.
        answers: SAM's mask for each of them.
        seeds: its seed boxes.
        boxed_classes: those that a person has boxed in some image. Their boxes are left alone,
            since the person's idea of the object counts for more than SAM's.
    """
    on_seed = iou_xyxy(labels.boxes, seeds.boxes).max(axis=1, initial=0) > _SEED_IOU
    fixed = labels.verified | on_seed | np.isin(labels.classes, list(boxed_classes))
    boxes, masks = labels.boxes.copy(), []
    whole_image = np.array([0, 0, record.width, record.height])
    for row, answer in enumerate(answers):
        if not fixed[row] and answer.fits:
            boxes[row] = answer.box * record.scale
        masks.append(
            encode_mask(answer.logits, whole_image, boxes[row], record.width, record.height)
        )
    return replace(labels, boxes=boxes).with_fields(masks=masks)


class MaskLabelsHook(StageHook):
    """Gives the last stage's boxes their masks. It must come before the hook that writes them."""

    def after_stage(self, prepared: Prepared, stage: Stage, results: dict[str, Any]) -> None:
        if not stage.is_last:
            return
        records, device = prepared.data.train.records, prepared.model.device
        sam_features = SamFeatures(
            prepared.cfg, device, prepared.data.cache, prepared.model.resize.white_level
        )
        given = [record.verified for record in records if record.verified is not None]
        boxed_classes = set(ScoredBoxes.join(given).classes.tolist())

        def add_masks(index: int) -> Mined:
            mined = stage.mined[index]
            if index >= len(records) or not len(mined.boxes):  # Flipped copies follow the images.
                return mined
            record, seeds = records[index], prepared.seeds[index]
            prompts = np.clip(mined.boxes.boxes / record.scale, 0, 1)
            answers = best_answers(sam_features.sam, sam_features(record), prompts)
            masked = mask_labels(record, mined.boxes, answers, seeds, boxed_classes)
            return replace(mined, boxes=masked)

        pairs = zip(records, stage.mined, strict=False)
        sam_features.announce([record for record, mined in pairs if len(mined.boxes)])
        samples = my_shard(range(len(stage.mined)))
        stage.mined = gather_shards(map_network(add_masks, samples, "Label masks", device))
