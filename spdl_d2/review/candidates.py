"""An image's candidate boxes, whatever their class: the run's detections, and the prior's objects.

A person boxes an object mostly where the run is wrong about it, so its detections are not enough.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from ..inference.detector import load_detector
from ..modeling.backbones.dinov2 import MIXED_LAYERS
from ..modeling.inputs import Features, crop_window, read_record
from ..modeling.pretrained import load_prior
from ..runs.folder import ModelFolder
from ..seeding.pool import looks_of
from ..structures.boxes import NO_BOXES, ScoredBoxes, nms_xyxy
from ..structures.records import ImageRecord

_LEAST_OBJECTNESS, _SAME_BOX_IOU = 0.05, 0.8
# A small object is boxed better enlarged, in a window with this share of the image's longer side.
_WINDOW_SHARE, _WINDOW_PATCHES = 0.25, 196
_CUT_OFF = 0.02  # A box that comes so near to a window's side is cut off by it.
_PRIOR_WEIGHT = 0.2  # Against a detection, since the prior offers many boxes of one object.


class Candidates(NamedTuple):
    boxes: np.ndarray  # (N, 4) xyxy, in the image's pixels.
    scores: np.ndarray  # (N,), from 0 to 1.
    looks: np.ndarray  # (N, C) unit vectors.


class CandidateFinder:
    def __init__(self, model: ModelFolder) -> None:
        self._detector = load_detector(model)
        self._network = network = self._detector.model
        is_mixed = model.config().SPDL.OBJECTS.PRIOR and MIXED_LAYERS in network.strides
        # A stored backbone may be rounded, so only the seeds know which one it was.
        prior = load_prior(model.first.seeds().backbone_digest) if is_mixed else None
        self._prior = prior.to(network.device) if prior else None

    def _objects(self, features: Features) -> ScoredBoxes:
        """The prior's, in fractions of what the (1, C, H, W) `features` show."""
        if self._prior is None:
            return NO_BOXES
        boxes, scores = (x.cpu().numpy() for x in self._prior(features[MIXED_LAYERS][0]))
        found = ScoredBoxes(boxes, np.zeros(len(boxes)), scores)[scores >= _LEAST_OBJECTNESS]
        found = replace(found, scores=found.scores * _PRIOR_WEIGHT)
        return found[nms_xyxy(found.boxes, found.scores, _SAME_BOX_IOU)]

    @torch.no_grad()
    def in_image(self, record: ImageRecord) -> Candidates:
        detected = ScoredBoxes.from_instances(self._detector.detect_file(record.file_name))
        features = self._network.embed(self._network.resize.read(record)[None])
        found = ScoredBoxes.join([detected, self._objects(features).scaled(record.scale)])
        looks = looks_of(next(iter(features.values()))[0], found.boxes / record.scale)
        return Candidates(
            found.boxes, found.scores, F.normalize(torch.tensor(looks).float()).numpy()
        )

    @torch.no_grad()
    def near(self, record: ImageRecord, point: np.ndarray) -> ScoredBoxes:
        """The objects in an enlarged window around the xy `point`."""
        if self._prior is None:
            return NO_BOXES
        network, reach = self._network, _WINDOW_SHARE * record.scale.max() / 2
        resize = replace(network.resize, patches=_WINDOW_PATCHES)
        at_least = round(resize.unit * _WINDOW_PATCHES**0.5 / _WINDOW_SHARE)
        asked = (np.append(point - reach, point + reach) / record.scale).clip(0, 1)
        window, crop = crop_window(read_record(record, at_least, resize.white_level), asked)
        found = self._objects(network.backbone(network.normalize(resize.pixels(crop)[None])))
        touches = abs(found.boxes - [0, 0, 1, 1]) < _CUT_OFF
        found = found[~(touches & (window > 0) & (window < 1)).any(axis=1)]
        boxes = found.boxes * np.tile(window[2:] - window[:2], 2) + np.tile(window[:2], 2)
        return replace(found, boxes=boxes * record.scale)
