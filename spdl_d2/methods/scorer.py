"""The network on a batch of images, for methods, which work in NumPy and in the images' pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..data.source import ImageSource
from ..modeling.box_ops import pad_rows
from ..modeling.meta_arch import Features, Size, SpdlDetector, stack_features, to_instances
from ..modeling.postprocessing import RegionScores
from ..modeling.zooming import ReadImage, zoom_in
from ..structures.boxes import Regions, ScoredBoxes
from ..structures.records import ImageRecord

# A CPU compiles and keeps a kernel for every shape of matrix, so the shapes should be few.
_BOXES_MULTIPLE = 40


@dataclass(frozen=True)
class Scorer:
    """
    Attributes:
        records: N images, which all have the input size `size`.
        features: their (N, C, H, W) features.
    """

    model: SpdlDetector
    source: ImageSource
    records: Sequence[ImageRecord]
    features: Features
    size: Size

    @staticmethod
    def load(model: SpdlDetector, source: ImageSource, records: Sequence[ImageRecord]) -> "Scorer":
        features = stack_features(source.features(model, records))
        return Scorer(model, source, records, features, model.input_size(records[0]))

    def only(self, row: int) -> "Scorer":
        """The scorer of one of the images."""
        features = {name: maps[row : row + 1] for name, maps in self.features.items()}
        return Scorer(self.model, self.source, self.records[row : row + 1], features, self.size)

    def _to_image(self, record: ImageRecord) -> np.ndarray:
        height, width = self.size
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

    def _proposals(self) -> list[np.ndarray] | None:
        if not self.model.needs_proposals:
            return None
        return [x for x in map(self.source.proposals, self.records) if x is not None]

    def _read(self, record: ImageRecord) -> np.ndarray:
        rgb = self.model.resize.decode(record)
        return rgb[:, ::-1] if record.flipped else rgb

    def _readers(self) -> list[ReadImage]:
        return [partial(self._read, record) for record in self.records]

    @torch.no_grad()
    def score_boxes(self, boxes: Sequence[np.ndarray]) -> list[Regions]:
        """The network on any xyxy boxes of each image."""
        scored = self.model.score_boxes(self.features, self.to_input(boxes), self.size)
        return self.to_regions(scored, boxes)

    @torch.no_grad()
    def score_proposals(self) -> list[Regions]:
        """Eq. 1, f(I, B(I)), for each image."""
        proposals = self._proposals()
        padded = None if proposals is None else self.to_input(proposals)
        scored = self.model.score_regions(self.features, padded, self.size)
        if not self.model.zooms:
            return self.to_regions(scored, proposals)
        zoomed = [
            zoom_in(self.model, own, self.size, read)
            for own, read in zip(scored.by_image(), self._readers(), strict=True)
        ]
        return [self.only(row).to_regions(own, None)[0] for row, own in enumerate(zoomed)]

    @torch.no_grad()
    def detect(self) -> list[ScoredBoxes]:
        """Each image's detections, as at test time."""
        proposals = self._proposals()
        padded = None if proposals is None else self.to_input(proposals)
        found = self.model.detect(self.features, padded, self.size, self._readers())
        return [
            ScoredBoxes.from_instances(to_instances(own, self.size, (record.height, record.width)))
            for own, record in zip(found, self.records, strict=True)
        ]
