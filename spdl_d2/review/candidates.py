"""An image's candidate boxes: all that a run's detector considers there, whatever the class."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from ..inference.detector import load_detector
from ..modeling.pooling import average_pool
from ..runs.folder import ModelFolder
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord


class Candidates(NamedTuple):
    boxes: np.ndarray  # (N, 4) xyxy, in the image's pixels.
    scores: np.ndarray  # (N,), from 0 to 1.
    looks: np.ndarray  # (N, C) unit vectors.


def candidate_finder(model: ModelFolder) -> Callable[[ImageRecord], Candidates]:
    detector = load_detector(model)
    network = detector.model

    @torch.no_grad()
    def find(record: ImageRecord) -> Candidates:
        found = ScoredBoxes.from_instances(detector.detect_file(record.file_name))
        features = next(iter(network.embed(network.resize.read(record)[None]).values())).float()
        cells = features.new_tensor(found.boxes / record.scale * np.tile(features.shape[:1:-1], 2))
        looks = average_pool(features.permute(0, 2, 3, 1), cells[None], 1)[0, :, 0, 0]
        return Candidates(found.boxes, found.scores, F.normalize(looks, dim=1).cpu().numpy())

    return find
