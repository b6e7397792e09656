"""Zoom in on each tag's blobs, and split them into objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from ....modeling.backbones.dinov2 import DinoV2
from ....modeling.inputs import crop_window, read_record
from ....structures.boxes import ScoredBoxes, area_xyxy, inside_xyxy, nms_xyxy
from ....structures.records import ImageRecord, TaggedSet
from ....utils.passes import on_main_rank
from ..base import Context, Offer, Source
from . import affinity
from .blobs import Blobs, class_maps, find_blobs, upsample
from .head_weights import choose_head_weights
from .instances import find_objects
from .source import ClassMaps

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


class ZoomedClassMaps(Source):
    """Its boxes are seed boxes as they are: objects, other ways to box them, and some to ignore."""

    name = ClassMaps.name

    def __init__(self, context: Context, images: TaggedSet, plain: ClassMaps) -> None:
        self._context, self._classifier, self.maps = context, plain.classifier, plain.maps
        options, self._model = context.cfg.SPDL.FIRST_BOXES, context.model
        self._patches, self._head_weights = options.ZOOM_PATCHES, None
        if self._patches:
            arguments = options.HEAD_WEIGHTS, self._model, images, self.maps, context.random()
            self._head_weights = on_main_rank(lambda: choose_head_weights(*arguments))
        learnt = [x.tolist() for x in (self._classifier, self._head_weights) if x is not None]
        self._memo = context.memo(self.name, learnt, self._patches)

    def offer(self, record: ImageRecord, earlier: ScoredBoxes) -> Offer:
        return Offer(self._memo([record.digest, record.tags], lambda: self._find(record)))

    def _view(self, rgb: np.ndarray, window: np.ndarray) -> _View:
        model, level = self._model, self._context.level
        share = np.clip(area_xyxy(window[None])[0] / _FULL_DETAIL_AREA, _LEAST_PATCH_SHARE, 1)
        cells_per_patch = (model.strides[level] / model.resize.unit) ** 2
        cells = max(round(share * self._patches * cells_per_patch), 1)
        widened, crop = crop_window(rgb, window)  # To whole pixels.
        pixels = replace(model.resize, patches=cells).pixels(crop)
        if self._head_weights is None or not isinstance(model.backbone, DinoV2):
            return _View(widened, model.input_features([{"image": pixels}])[0][level], None)
        with model.autocast(not model.frozen):
            ((features, keys),) = model.backbone.forward_with_affinity([model.normalize(pixels)])
        return _View(widened, features, affinity.same_object_scores(keys, self._head_weights))

    def _find(self, record: ImageRecord) -> ScoredBoxes:
        zooms, white_level = record.tags and self._patches, self._model.resize.white_level
        rgb = read_record(record, _ZOOM_SOURCE_SIDE, white_level) if zooms else None
        seen: dict[bytes, _View] = {}  # Tags may share a window.
        found = []
        for tag, class_map in zip(record.tags, self.maps(record), strict=True):
            fine = upsample(class_map)
            blobs = find_blobs(fine, fine >= _BLOB_THRESHOLD * fine.max())
            if rgb is None:
                views = [_View(_WHOLE_IMAGE, self._context.features(record), None)]
            else:
                aspect = record.scale[:2] / record.scale.max()
                windows = {x.tobytes(): x for x in zoom_windows(blobs, aspect)}
                seen |= {key: self._view(rgb, x) for key, x in windows.items() if key not in seen}
                views = [seen[key] for key in windows]
            found += self._box_objects(views, tag, blobs)
        return ScoredBoxes.join(found).scaled(record.scale)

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
