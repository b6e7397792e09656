"""The DatasetMapper that turns latent boxes into pseudo-ground truth."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ..boxes import ScoredBoxes
from .records import Record
from .views import View, picture_scale


class Draw(NamedTuple):
    """One use of a picture in training. It carries its boxes, so they can never be stale."""

    record: Record
    boxes: ScoredBoxes
    mirror: bool


class PseudoBoxMapper:
    def __init__(self, view: Callable[[Record], View]) -> None:
        self._view = view

    def __call__(self, draw: Draw) -> dict[str, Any]:
        targets = draw.boxes.scaled(1 / picture_scale(draw.record))
        view = replace(self._view(draw.record), targets=targets)
        model_input = (view.mirrored() if draw.mirror else view).as_input()
        return model_input | {key: draw.record[key] for key in ("image_id", "tags")}
