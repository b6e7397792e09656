"""The folder of one model, with a typed accessor for each file. docs/runs.md describes them."""

from ...utils.files import file_digest, value_digest
from .names import CLASSES, FINAL_MODEL
from .results import ResultFiles
from .settings import SettingsFiles
from .weights import Seeds, WeightFiles

__all__ = ["FINAL_MODEL", "ModelFolder", "Seeds"]


class ModelFolder(SettingsFiles, WeightFiles, ResultFiles):
    """What one training left: exactly this folder, whichever model of the run is current.

    To get the model that a user means by `RUN`, call `open_model`. Lists of boxes are in the order
    of `records()`. No method that reads also writes.
    """

    def digest(self) -> str:
        """Changes whenever the model's detections might."""
        files = [file_digest(self.path / name) for name in (FINAL_MODEL, CLASSES)]
        return value_digest([files, self.classes(), self.config().dump()])
