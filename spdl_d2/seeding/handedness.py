"""Which classes face one way. Flipping one could turn it into another, its mirror image."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch.nn import functional as F

from ..modeling.inputs import crop_window, read_record
from ..modeling.meta_arch import SpdlDetector
from ..structures.boxes import ScoredBoxes, area_xyxy
from ..structures.records import ImageRecord
from ..utils.passes import stream_network

_FEWEST_CROPS = 3  # Of a class.
# A first look is quick. Five animals may well face one way by chance, so a longer one confirms it.
_CROPS_BY_LOOK = (5, 24)
_CELLS = 6  # On each side of a crop.
_DECODED_SIDE = 400
_LEAST_GAP = 0.05  # In the cosine of the crops' features.


def mirror_gap(views: np.ndarray, mirrored: np.ndarray) -> float:
    """How much more a class's objects look like each other than like each other's mirror images.

    Both arguments are (N, D) unit vectors, with a row for each object.
    """
    gaps = views @ views.T - views @ mirrored.T
    return float(gaps[~np.eye(len(views), dtype=bool)].mean())


def _both_views(model: SpdlDetector, record: ImageRecord, box: np.ndarray) -> np.ndarray:
    """(2, D): the features of a box's crop, and of that crop flipped."""
    rgb = read_record(record, _DECODED_SIDE, model.resize.white_level)
    side = _CELLS * model.resize.unit
    pixels = model.resize.pixels(crop_window(rgb, box / record.scale)[1], (side, side))
    maps = model.backbone(model.normalize(torch.stack([pixels, pixels.flip(-1)])))
    return maps[list(model.strides)[-1]].flatten(1).float().cpu().numpy()


def find_handed(
    model: SpdlDetector,
    records: Sequence[ImageRecord],
    seeds: Sequence[ScoredBoxes],
    labels: Iterable[int],
) -> list[int]:
    """Those of `labels` whose objects, as the `seeds` box them, all face the same way."""
    boxes: dict[int, list[tuple[ImageRecord, np.ndarray]]] = {label: [] for label in labels}
    places = zip(records, range(len(seeds)), strict=True)
    # In the order of their digests, since neighbouring files often show one scene.
    for record, index in sorted(places, key=lambda x: x[0].digest):
        best = seeds[index].without_candidates().sure().best_per_class()
        best = best[area_xyxy(best.boxes) > 0]
        for label, box in zip(best.classes.tolist(), best.boxes, strict=True):
            if label in boxes and len(boxes[label]) < _CROPS_BY_LOOK[-1]:
                boxes[label].append((record, box))
    views: dict[int, list[np.ndarray]] = {
        k: [] for k, x in boxes.items() if len(x) >= _FEWEST_CROPS
    }
    usual = None
    for count in _CROPS_BY_LOOK:
        crops = [(k, *x) for k, own in views.items() for x in boxes[k][len(own) : count]]
        if not crops:
            break
        found = [*stream_network(lambda x: _both_views(model, *x[1:]), crops, model.device)]
        # What all classes share, such as the positions' embeddings, says nothing about one.
        usual = np.mean(found, (0, 1)) if usual is None else usual
        for (label, *_), pair in zip(crops, found, strict=True):
            views[label].append(F.normalize(torch.tensor(pair - usual), dim=1).numpy())
        views = {k: x for k, x in views.items() if mirror_gap(*np.stack(x, axis=1)) > _LEAST_GAP}
    return sorted(views)
