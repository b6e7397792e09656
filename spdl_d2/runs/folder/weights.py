"""A model's weights and seed boxes, and the checkpoints of an unfinished training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ...errors import SpdlError
from ...modeling.weights import load_tensors
from ...structures.boxes import ScoredBoxes
from ...structures.packing import pack, unpack
from ...utils.files import file_digest
from .names import (
    CHECKPOINT,
    CLASSIFIER,
    FINAL_MODEL,
    FIRST_BOXES,
    INIT_MODEL,
    RUN,
)
from .state import FolderState

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Seeds:
    """
    Attributes:
        boxes: each training image's seed boxes.
        images_digest, backbone_digest: what they were made from; "" for a backbone that trains.
        patches: the resolution that the run chose.
    """

    boxes: Sequence[ScoredBoxes]
    images_digest: str = ""
    backbone_digest: str = ""
    patches: int = 0


class WeightFiles(FolderState):
    def _state(self, name: str) -> Weights:
        with self.parsing(name):
            return dict(self.load(name)["model"])

    def weights(self) -> Weights:
        """The final detector's. A retrained model takes a frozen backbone from model 0."""
        if not self.is_begun():  # A user's own trainer stored them, in Detectron2's form.
            return self.weights_in(FINAL_MODEL)
        state = self._state(FINAL_MODEL)
        if self.number and not any(key.startswith("backbone.") for key in state):
            shared = self.first.weights().items()
            return {key: x for key, x in shared if key.startswith("backbone.")} | state
        return state

    def weights_in(self, name: str) -> Weights:
        """Those of any checkpoint that lies here, whether ours or Detectron2's."""
        if name == FINAL_MODEL and self.is_begun():
            return self.weights()
        content = load_tensors(self.path / name)
        if not isinstance(content, dict) or not isinstance(content.get("model"), dict):
            raise SpdlError(
                f"{self.path / name} is not a Detectron2 checkpoint: it has no 'model'."
            )
        return (self._versioned(name, content) if "format" in content else content)["model"]

    def final_weights_digest(self) -> str:
        return file_digest(self.path / FINAL_MODEL)

    def finish(self, weights: Weights, *, shares_backbone: bool = False) -> None:
        """Store the final weights, which marks the training as finished.

        Args:
            shares_backbone: whether `weights` leave the backbone to model 0.
        """
        if shares_backbone:  # Its config is in today's format by now: see the resolved settings.
            self.write(RUN, self.read(RUN) | {"shares_backbone": True}, indent=1)
        self.save(FINAL_MODEL, {"model": weights})
        self.remove(CHECKPOINT, CLASSIFIER)

    def init_weights(self) -> Weights:
        """W0, without a frozen backbone."""
        return self._state(INIT_MODEL)

    def init_weights_digest(self) -> str | None:
        return file_digest(self.path / INIT_MODEL) if self.has(INIT_MODEL) else None

    def save_init_weights(self, weights: Weights) -> None:
        self.save(INIT_MODEL, {"model": weights})

    # What an interrupted training continues from.

    def _load_or_advise(self, name: str, to_delete: str) -> dict[str, Any]:
        try:
            return self.load(name)
        except SpdlError as error:
            if self.is_trained():
                raise
            raise SpdlError(
                f"{error} Delete {self.path / to_delete} and run the command again to train "
                "anew; cached proposals and features are kept."
            ) from error

    def checkpoint(self) -> dict[str, Any] | None:
        """The states of the "model" and the "trainer"."""
        return self._load_or_advise(CHECKPOINT, CHECKPOINT) if self.has(CHECKPOINT) else None

    def save_checkpoint(self, model: Weights, trainer: dict[str, Any]) -> None:
        self.save(CHECKPOINT, {"model": model, "trainer": trainer})

    def classifier_checkpoint(self) -> dict[str, Any] | None:
        """That of the paper's classification net."""
        return self._load_or_advise(CLASSIFIER, CLASSIFIER) if self.has(CLASSIFIER) else None

    def save_classifier_checkpoint(self, state: dict[str, Any]) -> None:
        self.save(CLASSIFIER, state)

    def has_seeds(self) -> bool:
        return self.has(FIRST_BOXES)

    def seeds(self) -> Seeds:
        stored = self._load_or_advise(FIRST_BOXES, CHECKPOINT)
        with self.parsing(FIRST_BOXES):
            images, backbone = stored["made_from"]
            return Seeds(unpack(stored["boxes"]), images, backbone, stored["patches"])

    def save_seeds(self, seeds: Seeds) -> None:
        made_from = [seeds.images_digest, seeds.backbone_digest]
        content = {"boxes": pack(seeds.boxes), "made_from": made_from, "patches": seeds.patches}
        self.save(FIRST_BOXES, content)
