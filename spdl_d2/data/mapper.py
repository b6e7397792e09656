"""The DatasetMapper that turns latent boxes into pseudo-ground truth."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ..boxes import ScoredBoxes
from .records import ImageRecord
from .views import View


class Draw(NamedTuple):
    """One use of an image in training. It carries its boxes, so they can never be stale."""

    record: ImageRecord
    boxes: ScoredBoxes
    mirror: bool


class PseudoBoxMapper:
    def __init__(self, view: Callable[[ImageRecord], View]) -> None:
        self._view = view

    def __call__(self, draw: Draw) -> dict[str, Any]:
        targets = draw.boxes.scaled(1 / draw.record.scale)
        view = replace(self._view(draw.record), targets=targets)
        model_input = (view.mirrored() if draw.mirror else view).as_input()
        return model_input | {key: getattr(draw.record, key) for key in ("image_id", "tags")}
