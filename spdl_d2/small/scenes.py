"""Training images: views of the set's images at random scales, alone or side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.structures import Boxes, Instances

from ..modeling.backbones.mobile import STRIDE
from ..modeling.inputs import read_record
from ..modeling.meta_arch import Input
from ..modeling.small import LOOK_CHANNELS
from ..readers.images import resize
from ..structures.boxes import ScoredBoxes, area_xyxy
from ..structures.records import ImageRecord
from .looks import Looks, looks_at

SCENE_SIDE = 256  # At most. So a step takes no longer for a detector with a larger input.
_ZOOMS = (0.6, 1.4)  # Against the size at which the detector sees the image.
_MOST_STRETCH = 1.25
_MOSAIC_ODDS = 0.4  # That a scene is four views, which shows objects among other classes.
_SPLITS = (0.35, 0.65)  # Where a mosaic is cut.
_LARGEST_OBJECT = 1.15  # Of its view. The object that a view is placed on is shrunk to this.
_AIMED_ODDS = 0.8  # That a view is placed on an object.
_LEAST_VISIBLE = 0.4  # An object of which a view shows less is ignored.
_LIGHT_CHANGE = 0.3  # Of brightness, contrast and saturation. A hue may be what names a class.
_KEPT_DETAIL = 1.5  # An image is kept in memory at up to this many times the input's side,
_KEPT_BYTES = 2**30  # and so many bytes of them.


def _image_odds(labels: Sequence[ScoredBoxes]) -> np.ndarray:
    """An image counts by the square root of its rarest class's rarity, as in LVIS."""
    classes = [np.unique(x.sure().classes) for x in labels]
    counts = np.bincount(np.concatenate(classes))
    weights = np.array([(counts[x].min() if len(x) else counts.max()) ** -0.5 for x in classes])
    return weights / weights.sum()


def _relit(rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
    brightness, contrast, saturation = 1 + random.uniform(-_LIGHT_CHANGE, _LIGHT_CHANGE, 3)
    mixing = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    offset = np.full((3, 1), brightness * (1 - contrast) * np.mean(cv2.mean(rgb)[:3]))
    return cv2.transform(rgb, np.hstack([mixing, offset]))


class Scenes:
    """`scenes(step)` is that step's batch, which depends on nothing but the step and the seed."""

    def __init__(
        self,
        cfg: CfgNode,
        records: Sequence[ImageRecord],
        labels: Sequence[ScoredBoxes],
        looks: Looks,
    ) -> None:
        self._cfg, self._records, self._labels, self._looks = cfg, records, labels, looks
        self._input_side: int = cfg.INPUT.MIN_SIZE_TEST
        self._side = min(SCENE_SIDE, self._input_side)
        self._kept_side = round(_KEPT_DETAIL * self._input_side)
        self._odds = _image_odds(labels)
        self._kept = lru_cache(_KEPT_BYTES // (3 * self._kept_side**2))(self._read)

    def _read(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rgb = read_record(self._records[index], self._kept_side, self._cfg.SPDL.WHITE_LEVEL)
        rgb = resize(rgb, *(min(side, self._kept_side) for side in rgb.shape[1::-1]))
        return rgb, self._looks(self._records[index])

    def _may_flip(self, labels: ScoredBoxes) -> bool:
        is_handed = np.isin(labels.classes, self._cfg.SPDL.OBJECTS.HANDED).any()
        return self._cfg.INPUT.RANDOM_FLIP == "horizontal" and not is_handed

    def _view(
        self, index: int, size: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, ScoredBoxes]:
        """A part of an image that has this width and height, its cells' looks, and its boxes."""
        labels = self._labels[index].scaled(1 / self._records[index].scale)
        stretch = _MOST_STRETCH ** (random.uniform(-0.5, 0.5) * np.array([1, -1]))
        extent = self._input_side * np.exp(random.uniform(*np.log(_ZOOMS))) * stretch
        # The image's corner lies between two `places`, from which it fills all that it can.
        if len(objects := labels.sure().boxes) and random.random() < _AIMED_ODDS:
            near, far = random.choice(objects).reshape(2, 2)
            extent /= max(((far - near) * extent / size).max() / _LARGEST_OBJECT, 1)
            places = np.sort([-near * extent, size - far * extent], axis=0)
            places = places.clip(np.minimum(size - extent, 0), np.maximum(size - extent, 0))
        else:
            places = np.sort([0 * size, size - extent], axis=0)
        corner, (rgb, looks) = random.uniform(*places), self._kept(index)
        zoom = extent / rgb.shape[1::-1]
        # OpenCV counts from the pixels' centres, and boxes from their corners.
        matrix = np.column_stack([np.diag(zoom), corner + (zoom - 1) / 2])
        grey = [random.integers(256).item()] * 3
        view = _relit(cv2.warpAffine(rgb, matrix, size.tolist(), borderValue=grey), random)
        centres = (np.arange(STRIDE / 2, x, STRIDE) for x in size)
        looks = looks_at(looks, *((x - corner[k]) / extent[k] for k, x in enumerate(centres)))

        whole = labels.boxes * np.tile(extent, 2) + np.tile(corner, 2)
        visible = whole.clip(0, np.tile(size, 2))
        is_cut = area_xyxy(visible) < _LEAST_VISIBLE * area_xyxy(whole)
        found = ScoredBoxes(visible, labels.classes, labels.scores, ignore=labels.ignore | is_cut)
        found = found[area_xyxy(visible) > 0]
        if self._may_flip(labels) and random.random() < 0.5:
            return view[:, ::-1], looks[:, ::-1], found.flipped(size[0])
        return view, looks, found

    def _scene(self, random: np.random.Generator) -> Input:
        side = self._side
        places = [(0, 0, side, side)]
        if random.random() < _MOSAIC_ODDS:
            x, y = STRIDE * (side / STRIDE * random.uniform(*_SPLITS, 2)).round().astype(int)
            places = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
        indices = random.choice(len(self._odds), len(places), p=self._odds).tolist()
        rgb, parts = np.empty((side, side, 3), np.uint8), []
        looks = np.empty((side // STRIDE, side // STRIDE, LOOK_CHANNELS), np.float32)
        for index, (left, top, right, bottom) in zip(indices, places, strict=True):
            size = np.array([right - left, bottom - top])
            cells = np.s_[top // STRIDE : bottom // STRIDE, left // STRIDE : right // STRIDE]
            rgb[top:bottom, left:right], looks[cells], found = self._view(index, size, random)
            parts.append(replace(found, boxes=found.boxes + [left, top] * 2))
        found, records = ScoredBoxes.join(parts), [self._records[index] for index in indices]
        instances = Instances(
            (side, side),
            gt_boxes=Boxes(torch.tensor(found.boxes)),
            gt_classes=torch.tensor(found.classes),
            gt_ignore=torch.tensor(found.ignore),
        )
        unverified = [x for x in records if x.verified is None or x.unknown]
        return {
            "image": torch.from_numpy(rgb).permute(2, 0, 1),
            "looks": torch.from_numpy(looks),
            "instances": instances,
            # The teacher has looked for the unknown classes. As with a tag, it may miss some.
            "tags": sorted({label for x in unverified for label in (*x.tags, *x.unknown)}),
            "verified": not unverified,
        }

    def __call__(self, step: int) -> list[Input]:
        random = np.random.default_rng([abs(self._cfg.SEED), step])
        return [self._scene(random) for _ in range(self._cfg.SOLVER.IMS_PER_BATCH)]
