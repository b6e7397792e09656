"""The default seed boxes: find each tag's blobs, zoom in on them, and split them into objects."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor

from ..data.source import ImageSource
from ..modeling.backbones.dinov2 import DinoV2
from ..modeling.inputs import crop_window, read_record
from ..modeling.meta_arch import SpdlDetector
from ..modeling.weights import weights_digest
from ..structures.boxes import ScoredBoxes, area_xyxy, inside_xyxy, nms_xyxy
from ..structures.records import ImageRecord, TaggedSet
from ..utils.cache import Cache
from ..utils.files import value_digest
from ..utils.passes import on_main_rank
from . import affinity
from .base import Seeder
from .blobs import Blobs, class_maps, find_blobs, upsample
from .head_weights import choose_head_weights
from .instances import find_objects
from .patch_classifier import batch_size, train_patch_classifier
from .peaks import box_peaks

logger = logging.getLogger(__name__)
_VERSION = 2  # Part of the cache key: raise it with any change to the boxes.
_PREFERRED_STRIDE = 14  # Of a backbone with several maps, the one nearest to this is used.
_FEWEST_STEPS = 100
_NARROW_SHARE = 0.05  # The patch classifier's first share where objects may be small.
_MEASURED_IMAGES = 100
_BLOB_THRESHOLD = 0.4  # Of a class map's peak.
_OBJECT_SHARE = 0.25  # Of the heaviest object's mass; lighter ones are ignored.
_SAME_OBJECT_IOU = 0.4  # Overlapping views may both find an object.
_EXPLAINED_SHARE = 0.5  # A blob is explained by an object that has this much of its area in it.

_WHOLE_IMAGE = np.array([0.0, 0, 1, 1])
_ZOOMS_PER_TAG = 3
_ZOOMED_SHARE = 0.15  # Of the heaviest blob's mass.
_ZOOM_MARGIN = 0.25  # Of the blob's sides...
_LEAST_ZOOM_MARGIN = 0.04  # ...and of the image's longer side.
_LARGEST_WINDOW = 0.6  # Of the image's area. A larger one becomes the whole image.
_ZOOM_SOURCE_SIDE = 1000  # Images are decoded with this many pixels on a side at least.
# A small window has few pixels, so fewer patches show all that there is. It gets all of
# ZOOM_PATCHES from this share of the image's area on, and never less than the other share of them.
_FULL_DETAIL_AREA = 1 / 7.5
_LEAST_PATCH_SHARE = 0.36


@dataclass(frozen=True)
class _View:
    """The backbone's view of a window, which is xyxy in fractions of the image.

    `same_object` is (patches, patches) instance affinity, if the backbone gives it.
    """

    window: np.ndarray
    features: Tensor
    same_object: np.ndarray | None

    def to_image(self, blobs: Blobs) -> Blobs:
        sides = self.window[2:] - self.window[:2]
        boxes = blobs.boxes * np.tile(sides, 2) + np.tile(self.window[:2], 2)
        return Blobs(boxes, blobs.masses * sides.prod(), blobs.areas * sides.prod())


def zoom_windows(blobs: Blobs, aspect: np.ndarray) -> Iterator[np.ndarray]:
    """Windows around the heaviest blobs. `aspect` is the image's sides over its longer side."""
    windows = np.zeros((0, 4))
    for box in blobs.boxes[blobs.masses >= _ZOOMED_SHARE * blobs.masses[0]][:_ZOOMS_PER_TAG]:
        already_seen = inside_xyxy(box[None], windows).max(initial=0) >= 0.999
        if not already_seen:
            margin = np.maximum(_ZOOM_MARGIN * (box[2:] - box[:2]), _LEAST_ZOOM_MARGIN / aspect)
            window = np.concatenate([box[:2] - margin, box[2:] + margin]).clip(0, 1)
            if area_xyxy(window[None])[0] > _LARGEST_WINDOW:
                window = _WHOLE_IMAGE
            windows = np.vstack([windows, window])
            yield window


def _as_boxes(blobs: Sequence[Blobs], tag: int) -> tuple[ScoredBoxes, np.ndarray]:
    """The blobs as boxes of class `tag`, and each one's mass as a share of the heaviest's."""
    boxes, masses, areas = (np.concatenate(parts) for parts in zip(*blobs, strict=True))
    shares = masses / max(masses.max(), 1e-30)
    return ScoredBoxes(boxes, np.full(len(boxes), tag), masses / areas * shares), shares


class ClassMapSeeder(Seeder):
    def __init__(
        self, cfg: CfgNode, model: SpdlDetector, source: ImageSource, cache: Cache
    ) -> None:
        super().__init__(cfg, model, source, cache)
        self._options, strides = cfg.SPDL.FIRST_BOXES, model.strides
        self._level = min(strides, key=lambda name: abs(strides[name] - _PREFERRED_STRIDE))
        # Tiles are for small objects. They show them in detail, and there are too many to zoom in.
        self._boxes_peaks = model.tiles_per_side > 1
        self._has_learnt = False

    def learn(self, images: TaggedSet) -> None:
        """Train the patch classifier, unless that is done."""
        if not self._has_learnt:
            classifier, self._head_weights = on_main_rank(lambda: self._learn(images))
            self._classifier, self._has_learnt = classifier.to(self.model.device), True

    def __call__(self, images: TaggedSet, wanted: Sequence[ImageRecord]) -> Sequence[ScoredBoxes]:
        self.learn(images)
        settings = [
            _VERSION,
            weights_digest(self.model.backbone),
            self._classifier.tolist(),
            None if self._head_weights is None else self._head_weights.tolist(),
            self._options.ZOOM_PATCHES,
            f"{self.model.resize}{self.model.resize.white_level or ''}",
            self.model.tiles_per_side,
        ]
        return self.seed_through_cache(
            wanted,
            self.cache.namespace("first_boxes", settings),
            lambda record: value_digest([record.digest, record.tags]),
            partial(self._seed_peaks, self._classifier) if self._boxes_peaks else self._seed_batch,
        )

    def _features(self, records: Sequence[ImageRecord]) -> list[Tensor]:
        return [maps[self._level] for maps in self.source.features(self.model, records)]

    def evidence(self, record: ImageRecord) -> tuple[np.ndarray, Tensor]:
        """After `learn`: an image's (tags, H, W) class maps, and its (C, H, W) features."""
        features = self._features([record])[0]
        return class_maps(self._classifier, features, record.tags), features

    def _train_classifier(
        self, images: TaggedSet, steps: int, first_share: float, random: np.random.Generator
    ) -> Tensor:
        return train_patch_classifier(
            self._features,
            images.records,
            len(images.classes),
            steps=steps,
            first_share=first_share,
            random=random,
            speed=self._options.STEPS / max(steps, 1),
        )

    def quick_look(self, images: TaggedSet) -> dict[int, ScoredBoxes]:
        """Rough boxes for a sample of the images, by index: enough to tell the objects' size."""
        random, steps = np.random.default_rng(self.random_seed), self._options.STEPS
        classifier = self._train_classifier(
            images, min(steps, _FEWEST_STEPS), _NARROW_SHARE, random
        )
        tagged = [index for index, record in enumerate(images.records) if record.tags]
        sample = random.permutation(tagged)[:_MEASURED_IMAGES].tolist()
        return {x: self._seed_peaks(classifier, [images.records[x]])[0] for x in sample}

    def _learn(self, images: TaggedSet) -> tuple[Tensor, Tensor | None]:
        """The patch classifier, and the attention heads' weights if groups can be split."""
        options, random = self._options, np.random.default_rng(self.random_seed)
        steps, first_share = options.STEPS, options.FIRST_SHARE
        if options.EPOCHS:
            needed = options.EPOCHS * len(images.records) / batch_size(len(images.classes))
            steps = min(steps, max(math.ceil(needed), _FEWEST_STEPS))
        if self._boxes_peaks:
            first_share = min(first_share, _NARROW_SHARE)
        classifier = self._train_classifier(images, steps, first_share, random)
        if self._boxes_peaks or not options.ZOOM_PATCHES:
            return classifier.cpu(), None

        def maps_of(record: ImageRecord) -> np.ndarray:
            return class_maps(classifier, self._features([record])[0], record.tags)

        given = options.HEAD_WEIGHTS
        return classifier.cpu(), choose_head_weights(given, self.model, images, maps_of, random)

    def _seed_peaks(self, classifier: Tensor, records: list[ImageRecord]) -> list[ScoredBoxes]:
        seeds = []
        for record, features in zip(records, self._features(records), strict=True):
            maps = class_maps(classifier, features, record.tags)
            found = [box_peaks(x, tag) for x, tag in zip(maps, record.tags, strict=True)]
            seeds.append(ScoredBoxes.join(found).scaled(record.scale))
        return seeds

    def _crop(self, rgb: np.ndarray, window: np.ndarray) -> tuple[np.ndarray, Tensor]:
        """The window widened to whole pixels, and its (3, H, W) pixels for the backbone."""
        share = np.clip(area_xyxy(window[None])[0] / _FULL_DETAIL_AREA, _LEAST_PATCH_SHARE, 1)
        cells_per_patch = (self.model.strides[self._level] / self.model.resize.unit) ** 2
        cells = max(round(share * self._options.ZOOM_PATCHES * cells_per_patch), 1)
        widened, crop = crop_window(rgb, window)
        return widened, replace(self.model.resize, patches=cells).pixels(crop)

    def _embed_crops(self, crops: Sequence[tuple[np.ndarray, Tensor]]) -> list[_View]:
        model, pixels = self.model, [crop for _, crop in crops]
        if self._head_weights is None or not isinstance(model.backbone, DinoV2):
            features = model.input_features([{"image": crop} for crop in pixels])
            pairs = zip(crops, features, strict=True)
            return [_View(window, maps[self._level], None) for (window, _), maps in pairs]
        # Padding views to one length pays on an accelerator only.
        batches = [[crop] for crop in pixels] if model.device.type == "cpu" else [pixels]
        with model.autocast(not model.frozen):
            outputs = [
                output
                for batch in filter(None, batches)
                for output in model.backbone.forward_with_affinity([*map(model.normalize, batch)])
            ]
        return [
            _View(window, features, affinity.same_object_scores(query_keys, self._head_weights))
            for (window, _), (features, query_keys) in zip(crops, outputs, strict=True)
        ]

    @torch.no_grad()
    def _seed_batch(self, records: list[ImageRecord]) -> list[ScoredBoxes]:
        crops: dict[tuple[int, bytes], tuple[np.ndarray, Tensor]] = {}  # Tags may share a window.
        views: dict[tuple[int, bytes], _View] = {}
        plans = []  # For each tag of each image: its blobs, and the keys of its views.
        for row, (record, features) in enumerate(
            zip(records, self._features(records), strict=True)
        ):
            zooms = record.tags and self._options.ZOOM_PATCHES
            white_level = self.model.resize.white_level
            rgb = read_record(record, _ZOOM_SOURCE_SIDE, white_level) if zooms else None
            views[row, b""] = _View(_WHOLE_IMAGE, features, None)
            maps = class_maps(self._classifier, features, record.tags)
            for tag, class_map in zip(record.tags, maps, strict=True):
                fine = upsample(class_map)
                blobs = find_blobs(fine, fine >= _BLOB_THRESHOLD * fine.max())
                keys = []
                if rgb is not None:
                    for window in zoom_windows(blobs, record.scale[:2] / record.scale.max()):
                        keys.append((row, window.tobytes()))
                        if keys[-1] not in crops:
                            crops[keys[-1]] = self._crop(rgb, window)
                plans.append((row, tag, blobs, keys or [(row, b"")]))
        views |= zip(crops, self._embed_crops(list(crops.values())), strict=True)
        found: list[list[ScoredBoxes]] = [[] for _ in records]
        for row, tag, blobs, keys in plans:
            found[row] += self._box_objects([views[key] for key in keys], tag, blobs)
        return [ScoredBoxes.join(x).scaled(r.scale) for x, r in zip(found, records, strict=True)]

    def _box_objects(self, views: Sequence[_View], tag: int, blobs: Blobs) -> list[ScoredBoxes]:
        """One tag's objects, the other candidates for them, and the blobs left unexplained."""
        likeliest, others = [], []
        for view in views:
            class_map = class_maps(self._classifier, view.features, [tag])[0]
            first, *rest = map(view.to_image, find_objects(class_map, view.same_object))
            likeliest.append(first)
            others += rest
        objects, shares = _as_boxes(likeliest, tag)
        objects = objects.with_fields(ignore=shares < _OBJECT_SHARE)
        objects = objects[nms_xyxy(objects.boxes, shares, _SAME_OBJECT_IOU)]
        candidates = _as_boxes(others, tag)[0].with_fields(candidate=True)
        all_blobs = _as_boxes([blobs], tag)[0]
        explained = inside_xyxy(objects.sure().boxes, all_blobs.boxes).max(0) >= _EXPLAINED_SHARE
        return [objects, candidates, all_blobs[~explained].with_fields(ignore=True)]
