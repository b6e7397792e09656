"""Turning records into Detectron2's dataset dicts, and into features and proposals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from detectron2.structures import BoxMode

from ..modeling.inputs import InputResize
from ..modeling.meta_arch import Features, SpdlDetector
from ..structures.boxes import ScoredBoxes, flip_xyxy
from ..structures.records import ImageRecord
from .features import FeatureStore


def _annotations(labels: ScoredBoxes) -> list[dict[str, Any]]:
    columns = {
        "bbox": labels.boxes,
        "category_id": labels.classes,
        "score": labels.scores,
        "iscrowd": labels.ignore.astype(int),  # Detectron2's way to say "ignore this box".
        "verified": labels.verified,
        "sample": labels.sample,
    }
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), bbox_mode=BoxMode.XYXY_ABS) for row in rows]


@dataclass(frozen=True)
class ImageSource:
    """Where the network's inputs for one set of images come from.

    Attributes:
        resize: how the model wants its images.
        store: the features, if the backbone is frozen.
        find_proposals: gives a record's proposals, best first; None if the model makes its own.
        top_k: how many of them are used.
        handed: the classes whose images must not be flipped.
    """

    resize: InputResize
    store: FeatureStore | None
    find_proposals: Callable[[ImageRecord], np.ndarray] | None
    top_k: int
    handed: frozenset[int] = frozenset()

    def proposals(self, record: ImageRecord) -> np.ndarray | None:
        """(R, 4) xyxy in the image's pixels, flipped if the record is."""
        if self.find_proposals is None:
            return None
        boxes = self.find_proposals(record)[: self.top_k]
        return flip_xyxy(boxes, record.width) if record.flipped else boxes

    @torch.no_grad()
    def features(self, model: SpdlDetector, records: Sequence[ImageRecord]) -> list[Features]:
        """Each image's (C, H, W) features on the model's device, flipped if its record is."""
        inputs: list[dict[str, Any]] = []
        for record in records:
            if self.store:
                maps = self.store(record)
                flipped = {name: x.flip(-1) for name, x in maps.items()} if record.flipped else maps
                inputs.append({"features": flipped})
            else:
                pixels = self.resize.read(record)
                inputs.append({"image": pixels.flip(-1) if record.flipped else pixels})
        return model.input_features(inputs)

    def dataset_dict(self, record: ImageRecord, labels: ScoredBoxes) -> dict[str, Any]:
        """A training sample in Detectron2's standard format, with `labels` as its annotations.

        All boxes refer to the file as it is. `PseudoBoxMapper` describes the further keys.
        """
        entry: dict[str, Any] = {
            "file_name": record.file_name,
            "image_id": record.image_id,
            "width": record.width,
            "height": record.height,
            "annotations": _annotations(labels.flipped(record.width) if record.flipped else labels),
            "flip": record.flipped,
            "resize": self.resize,
        }
        if self.handed.intersection(labels.classes.tolist()):
            entry["handed"] = True
        if self.store:
            entry["features"] = self.store(record)
        if self.find_proposals:
            boxes = self.find_proposals(record)[: self.top_k]
            entry["proposal_boxes"] = boxes
            entry["proposal_objectness_logits"] = -np.arange(len(boxes), dtype=np.float32)
            entry["proposal_bbox_mode"] = BoxMode.XYXY_ABS
        return entry
