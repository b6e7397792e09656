"""What the shipped weights learn from: photos labelled from their tags, and pasted scenes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from spdl_d2.data.features import FeatureStore
from spdl_d2.modeling.backbones.dinov2 import MIXED_LAYERS
from spdl_d2.modeling.meta_arch import SpdlDetector
from spdl_d2.readers.images import read_image
from spdl_d2.structures.boxes import ScoredBoxes, area_xyxy, inside_xyxy
from spdl_d2.structures.records import ImageRecord
from spdl_d2.utils.threads import progress

from .cut_outs import cut_out
from .pasted_scenes import SIDE, Photo, ScenePainter

_SCENES_IN_A_FILE = 200
_CUT_OUT_AREAS = (0.03, 0.6)  # Of the photo.
_CUT_OUT_SCORE = 0.4
_BORDER = 0.02  # An object that comes nearer to the photo's border may be cut off.


@dataclass(frozen=True)
class Example:
    """
    Attributes:
        features: (C, rows, columns), in 16 bits.
        boxes: (N, 4) xyxy in fractions of the image.
        ignore: (N,).
        pixels, owners: of a scene, its (3, H, W) RGB and the (H, W) object that each pixel shows.
    """

    features: Tensor
    boxes: Tensor
    ignore: Tensor
    pixels: Tensor | None = None
    owners: Tensor | None = None


Labelled = Sequence[tuple[ImageRecord, ScoredBoxes]]


def photo_examples(photos: Labelled, store: FeatureStore) -> list[Example]:
    """The photos at about the scenes' resolution."""
    examples = []
    for record, labels in photos:
        maps = store(record)[MIXED_LAYERS][None].float()
        small = F.interpolate(maps, scale_factor=0.8, mode="bilinear")[0].half()
        boxes = torch.tensor(labels.boxes / record.scale)
        examples.append(Example(small, boxes, torch.tensor(labels.ignore)))
    return examples


def _cut_outs(photos: Labelled, store: FeatureStore) -> list[np.ndarray]:
    """Of the objects that stand alone and are wholly in view."""
    found = []
    for record, labels in progress(photos, "Cutting out", len(photos)):
        boxes = labels.boxes / record.scale
        areas = area_xyxy(boxes)
        suitable = (
            (labels.scores > _CUT_OUT_SCORE)
            & (areas > _CUT_OUT_AREAS[0])
            & (areas < _CUT_OUT_AREAS[1])
            & (((boxes < _BORDER) | (boxes > 1 - _BORDER)).sum(1) < 2)
            & (inside_xyxy(boxes, boxes).sum(1) < 1.3)
        )
        for box in boxes[suitable]:
            found.append(cut_out(read_image(record.file_name), store(record)["tokens"], box))
    return [rgba for rgba in found if rgba is not None]


@torch.no_grad()
def _paint(painter: ScenePainter, model: SpdlDetector) -> dict[str, Tensor]:
    scene = painter()
    pixels = torch.tensor(scene.rgb).permute(2, 0, 1)
    return {
        "features": model.embed(pixels[None])[MIXED_LAYERS][0].half().cpu(),
        "boxes": torch.tensor(scene.boxes / SIDE),
        "ignore": torch.tensor(scene.ignore),
        "pixels": pixels,
        "owners": torch.tensor(scene.owners),
    }


def scene_examples(
    photos: Labelled, model: SpdlDetector, store: FeatureStore, count: int, folder: Path
) -> list[Example]:
    """`count` scenes. They are kept in `folder`, so that an interrupted command continues."""
    sizes = [min(_SCENES_IN_A_FILE, count - x) for x in range(0, count, _SCENES_IN_A_FILE)]
    paths = [folder / f"scenes{index}_of{size}.pth" for index, size in enumerate(sizes)]
    missing = [index for index, path in enumerate(paths) if not path.is_file()]
    cut_outs = _cut_outs(photos, store) if missing else []
    backgrounds = [Photo(Path(record.file_name), labels.boxes) for record, labels in photos]
    for index in progress(missing, "Scenes", len(missing)):
        painter = ScenePainter(backgrounds, cut_outs, np.random.default_rng(index))
        torch.save([_paint(painter, model) for _ in range(sizes[index])], folder / "part")
        (folder / "part").rename(paths[index])
    return [Example(**scene) for path in paths for scene in torch.load(path, mmap=True)]
