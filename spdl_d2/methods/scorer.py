"""The network on a batch of images, for methods, which work in NumPy and in the images' pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar

import numpy as np
import torch
from detectron2.evaluation import inference_context
from torch import Tensor
from torch.nn import functional as F

from ..data.source import ImageSource
from ..modeling.box_ops import pad_rows
from ..modeling.inputs import Features, InputBatch, InputResize, stack_features
from ..modeling.meta_arch import SpdlDetector, to_instances
from ..modeling.postprocessing import Detections, RegionScores
from ..structures.boxes import Regions, ScoredBoxes
from ..structures.records import ImageRecord
from ..utils.passes import gather_shards, map_batches, my_shard

Result = TypeVar("Result")
# A CPU compiles and keeps a kernel for every shape of matrix, so the shapes should be few.
_BOXES_MULTIPLE = 40


def _read_pixels(resize: InputResize, record: ImageRecord) -> Tensor:
    rgb = resize.decode(record)
    return resize.in_channel_order(rgb[:, ::-1] if record.flipped else rgb)


@dataclass(frozen=True)
class Scorer:
    """
    Attributes:
        records: N images, which all have one input size.
        batch: the same images as the model takes them, as yet without proposals.
    """

    model: SpdlDetector
    source: ImageSource
    records: Sequence[ImageRecord]
    batch: InputBatch

    @staticmethod
    def load(model: SpdlDetector, source: ImageSource, records: Sequence[ImageRecord]) -> "Scorer":
        features = stack_features(source.features(model, records))
        readers = [cache(partial(_read_pixels, model.resize, record)) for record in records]
        batch = InputBatch(features, model.input_size(records[0]), readers)
        return Scorer(model, source, records, batch)

    @property
    def features(self) -> Features:
        return self.batch.features

    def only(self, row: int) -> "Scorer":
        """The scorer of one of the images."""
        return replace(self, records=self.records[row : row + 1], batch=self.batch.only(row))

    def _to_image(self, record: ImageRecord) -> np.ndarray:
        height, width = self.batch.size
        return record.scale / np.array([width, height] * 2, np.float32)

    def to_input(self, boxes: Sequence[np.ndarray]) -> Tensor:
        """Each image's xyxy boxes as one padded (N, R, 4) tensor in the inputs' pixels."""
        scaled = [
            torch.tensor(np.reshape(own, (-1, 4)) / self._to_image(record), dtype=torch.float32)
            for own, record in zip(boxes, self.records, strict=True)
        ]
        padded = pad_rows(scaled)
        return F.pad(padded, (0, 0, 0, -padded.shape[1] % _BOXES_MULTIPLE)).to(self.model.device)

    def to_regions(self, scored: RegionScores, given: Sequence[np.ndarray] | None) -> list[Regions]:
        """The network's outputs by image. `given` are the boxes that it scored, unless its own."""
        scores, boxes, proposals = (values.cpu().numpy() for values in scored)
        if not (np.isfinite(scores).all() and np.isfinite(boxes).all()):
            raise FloatingPointError("the network's outputs are not finite")
        regions = []
        for row, record in enumerate(self.records):
            to_image = self._to_image(record)
            own = proposals[row] * to_image if given is None else given[row]
            own_scores, regressed = scores[row, : len(own)], boxes[row, : len(own)] * to_image
            regressed = np.broadcast_to(regressed.clip(0, record.scale), (*own_scores.shape, 4))
            regions.append(Regions(own_scores, regressed, own))
        return regions

    def _with_proposals(self) -> tuple[InputBatch, list[np.ndarray] | None]:
        """The batch with its proposals, and those in the images' pixels, if the model needs any."""
        if not self.model.needs_proposals:
            return self.batch, None
        proposals = [x for x in map(self.source.proposals, self.records) if x is not None]
        return replace(self.batch, proposals=self.to_input(proposals)), proposals

    @torch.no_grad()
    def score_boxes(self, boxes: Sequence[np.ndarray]) -> list[Regions]:
        """The network on any xyxy boxes of each image."""
        scored = self.model.score_boxes(self.features, self.to_input(boxes), self.batch.size)
        return self.to_regions(scored, boxes)

    @torch.no_grad()
    def score_proposals(self) -> list[Regions]:
        """Eq. 1, f(I, B(I)), for each image."""
        batch, proposals = self._with_proposals()
        if self.model.is_stock:  # Its regions are its detections, whatever it was given.
            proposals = None
        return [
            self.only(row).to_regions(own, proposals and [proposals[row]])[0]
            for row, own in enumerate(self.model.find_regions(batch))
        ]

    @torch.no_grad()
    def refine_boxes(
        self, found: Sequence[ScoredBoxes], chosen: Sequence[np.ndarray]
    ) -> list[ScoredBoxes]:
        """Each image's boxes, with those of its mask in `chosen` moved as sure detections are."""
        refined = []
        for row, (own, record) in enumerate(zip(found, self.records, strict=True)):
            to_image = self._to_image(record)
            fields = own.boxes / to_image, chosen[row].astype(np.float32), own.classes
            before = Detections(*(torch.tensor(x, device=self.model.device) for x in fields))
            after = self.model.refine_boxes(self.batch.only(row), before)
            moved = after.boxes.cpu().numpy() * to_image
            is_moved = (after.boxes != before.boxes).cpu().numpy()
            refined.append(replace(own, boxes=np.where(is_moved, moved, own.boxes)))
        return refined

    @torch.no_grad()
    def detect(self) -> list[ScoredBoxes]:
        """Each image's detections, as at test time."""
        batch, _ = self._with_proposals()
        return [
            ScoredBoxes.from_instances(to_instances(own, batch.size, (record.height, record.width)))
            for own, record in zip(self.model.detect(batch), self.records, strict=True)
        ]


def map_scorers(
    model: SpdlDetector,
    source: ImageSource,
    records: Sequence[ImageRecord],
    visit: Callable[[list[int], Scorer], Sequence[Result]],
    label: str,
) -> Sequence[Result]:
    """A result for every record, from `visit(indices, scorer)` on batches. Ranks share the work."""

    def load_and_visit(indices: list[int]) -> Sequence[Result]:
        return visit(indices, Scorer.load(model, source, [records[index] for index in indices]))

    def size_of(index: int) -> tuple[int, int]:
        return model.input_size(records[index])

    with inference_context(model):
        shard = my_shard(range(len(records)))
        return gather_shards(map_batches(load_and_visit, shard, size_of, label, model.device))
