"""The default seed boxes: find each tag's blobs, zoom in on them, and split them into objects."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor

from ..boxes import ScoredBoxes, area_xyxy, inside_xyxy, nms_xyxy
from ..data.images import read_image
from ..data.records import ImageRecord, TaggedSet
from ..errors import SpdlError
from ..modeling.dinov2 import DinoV2
from ..modeling.fast_rcnn import SpdlFastRCNN
from ..modeling.source import ImageSource
from ..modeling.weights import weights_digest
from ..utils.cache import Cache
from ..utils.files import value_digest
from ..utils.passes import gather_shards, map_network, my_shard, on_main_rank
from ..utils.threads import progress
from . import binding
from .instances import read_objects
from .patches import Blobs, class_maps, find_blobs, train_patch_classifier, upsample

logger = logging.getLogger(__name__)
_VERSION = 1  # Part of the cache key: raise it with any change to the boxes.
_BLOB_THRESHOLD = 0.4
_ZOOMS_PER_TAG = 3
_ZOOMED_SHARE = 0.15  # Of the heaviest blob's mass.
_OBJECT_SHARE = 0.25  # Of the heaviest object's mass; lighter ones are unsure.
_ZOOM_SOURCE_SIDE = 1000
_BINDING_IMAGES = (10, 150)  # The fewest that serve, and the most that are used.


@dataclass(frozen=True)
class _Look:
    """The backbone's view of a window, which is xyxy in fractions of the image."""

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
        if inside_xyxy(box[None], windows).max(initial=0) < 0.999:
            margin = np.maximum(0.25 * (box[2:] - box[:2]), 0.04 / aspect)
            window = np.concatenate([box[:2] - margin, box[2:] + margin]).clip(0, 1)
            if area_xyxy(window[None])[0] > 0.6:
                window = np.array([0.0, 0, 1, 1])
            windows = np.vstack([windows, window])
            yield window


def _labelled(blobs: Sequence[Blobs], tag: int) -> tuple[ScoredBoxes, np.ndarray]:
    boxes, masses, areas = (np.concatenate(parts) for parts in zip(*blobs, strict=True))
    shares = masses / max(masses.max(), 1e-30)
    return ScoredBoxes(boxes, np.full(len(boxes), tag), masses / areas * shares), shares


class ClassMapSeeder:
    def __init__(
        self, cfg: CfgNode, model: SpdlFastRCNN, source: ImageSource, cache: Cache
    ) -> None:
        self._model, self._source, self._cache = model, source, cache
        self._options, self._seed = cfg.SPDL.FIRST_BOXES, max(cfg.SEED, 0)
        strides = model.head.strides
        self._level = min(strides, key=lambda name: abs(strides[name] - 14))

    def __call__(self, images: TaggedSet) -> list[ScoredBoxes]:
        classifier, heads = on_main_rank(lambda: self._learn(images))
        self._classifier, self._heads = classifier.to(self._model.device), heads
        settings = [_VERSION, weights_digest(self._model.backbone), classifier.tolist()]
        settings += [heads is not None and heads.tolist(), self._options.ZOOM_PATCHES]
        stored = self._cache.namespace("first_boxes", [*settings, repr(self._model.framing)])

        def first_boxes(record: ImageRecord) -> ScoredBoxes:
            key = value_digest([record.digest, record.tags])
            arrays = stored.fetch(key, lambda: self._first_boxes(record).as_arrays())
            return ScoredBoxes.from_arrays(arrays)

        shard = my_shard(images.records)
        return gather_shards(map_network(first_boxes, shard, "Seed boxes", self._model.device))

    @torch.no_grad()
    def _features(self, record: ImageRecord) -> Tensor:
        planes = self._source.planes(record)
        image = planes if "image" in planes else {"features": planes}
        return self._model.feature_maps(image)[self._level]

    @torch.no_grad()
    def _embed(self, image: np.ndarray, patches: float) -> tuple[Tensor, list[Tensor]]:
        framing, stride = self._model.framing, self._model.head.strides[self._level]
        framing = replace(framing, patches=max(round(patches * (stride / framing.unit) ** 2), 1))
        traces: list[Tensor] = []
        options = {"traces": traces} if isinstance(self._model.backbone, DinoV2) else {}
        return self._model.embed(framing.pixels(image)[None], **options)[self._level][0], traces

    def _learn(self, images: TaggedSet) -> tuple[Tensor, Tensor | None]:
        random = np.random.default_rng(self._seed)
        classifier = train_patch_classifier(
            lambda index: self._features(images.records[index]),
            images.tags,
            len(images.classes),
            self._options.STEPS,
            self._options.FIRST_SHARE,
            random,
        )
        if not (self._options.ZOOM_PATCHES and isinstance(self._model.backbone, DinoV2)):
            return classifier.cpu(), None
        if not (given := self._options.HEAD_WEIGHTS):
            return classifier.cpu(), self._learn_binding(classifier, images.records, random)
        if len(given) != self._model.backbone.traced_heads:
            raise SpdlError(
                "SPDL.FIRST_BOXES.HEAD_WEIGHTS belongs to another backbone. Set it to [] to "
                "have the weights learnt from your images."
            )
        return classifier.cpu(), torch.tensor(given)

    def _learn_binding(
        self, classifier: Tensor, records: Sequence[ImageRecord], random: np.random.Generator
    ) -> Tensor | None:
        contrasts = []
        with progress(None, "Attention heads", _BINDING_IMAGES[1]) as bar:
            for record in (records[index] for index in random.permutation(len(records))):
                maps = class_maps(classifier, self._features(record), record.tags)
                drawn = [binding.contrasting_pairs(x >= 0.45 * x.max(), random) for x in maps]
                if pairs := [found for found in drawn if found is not None]:
                    traces: list[Tensor] = []
                    with torch.no_grad():
                        self._model.embed(self._model.framing.read(record)[None], traces=traces)
                    contrasts.append(
                        binding.head_contrasts(binding.head_directions(traces), pairs[0])
                    )
                    bar.update()
                if len(contrasts) == _BINDING_IMAGES[1]:
                    break
        if len(contrasts) < _BINDING_IMAGES[0]:
            logger.warning("Too few images show two objects apart; groups will not be split.")
            return None
        weights = binding.fit_head_weights(torch.cat(contrasts))
        logger.info(
            f"Learnt SPDL.FIRST_BOXES.HEAD_WEIGHTS: {[round(x, 3) for x in weights.tolist()]}"
        )
        return weights

    def _zoom(self, image: np.ndarray, window: np.ndarray) -> _Look:
        size = np.tile(image.shape[1::-1], 2)
        x1, y1, x2, y2 = pixels = np.append(
            np.floor(window * size)[:2], np.ceil(window * size)[2:]
        ).astype(int)
        # A small window has few pixels, so fewer patches show all that there is.
        share = np.clip(7.5 * area_xyxy(window[None])[0], 0.36, 1)
        features, traces = self._embed(image[y1:y2, x1:x2], share * self._options.ZOOM_PATCHES)
        if self._heads is None:
            return _Look(pixels / size, features, None)
        directions = binding.head_directions(traces)
        return _Look(pixels / size, features, binding.same_object_scores(directions, self._heads))

    def _first_boxes(self, record: ImageRecord) -> ScoredBoxes:
        if not record.tags:
            return ScoredBoxes.join([])
        features, scale = self._features(record), record.scale
        image = read_image(record.file_name, _ZOOM_SOURCE_SIDE)
        looks: dict[bytes, _Look] = {}
        found = []
        maps = class_maps(self._classifier, features, record.tags)
        for tag, plane in zip(record.tags, maps, strict=True):
            fine = upsample(plane)
            blobs = find_blobs(fine, fine >= _BLOB_THRESHOLD * fine.max())
            if not self._options.ZOOM_PATCHES:
                found += self._read_objects(
                    [_Look(np.array([0.0, 0, 1, 1]), features, None)], tag, blobs
                )
                continue
            windows = list(zoom_windows(blobs, scale[:2] / scale.max()))
            for window in windows:
                if window.tobytes() not in looks:
                    looks[window.tobytes()] = self._zoom(image, window)
            found += self._read_objects([looks[window.tobytes()] for window in windows], tag, blobs)
        return ScoredBoxes.join(found).scaled(scale)

    def _read_objects(self, looks: Sequence[_Look], tag: int, blobs: Blobs) -> list[ScoredBoxes]:
        """One tag's objects, the other ways to read its maps, and the blobs left unexplained."""
        readings = []
        for look in looks:
            plane = class_maps(self._classifier, look.features, [tag])[0]
            readings.append([look.to_image(x) for x in read_objects(plane, look.same_object)])
        main, shares = _labelled([found[0] for found in readings], tag)
        main = main.with_fields(ignore=shares < _OBJECT_SHARE)[nms_xyxy(main.boxes, shares, 0.4)]
        others, _ = _labelled([blobs for found in readings for blobs in found[1:]], tag)
        rest, _ = _labelled([blobs], tag)
        rest = rest[inside_xyxy(main.sure().boxes, rest.boxes).max(axis=0) < 0.5]
        return [main, others.with_fields(candidate=True), rest.with_fields(ignore=True)]
