"""The folders of a model's small detector, which lie in that model's own."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from detectron2.config import CfgNode

from ..errors import SpdlError
from ..structures.boxes import ScoredBoxes
from ..utils.files import value_digest
from .beginning import begin
from .folder import ModelFolder
from .folder.names import CLASSES, FINAL_MODEL, LABELS

# A new one is trained beside the finished one, which so stays until it can be replaced.
_FINISHED, _IN_TRAINING = "small", "small_in_training"
_TEACHER = "teacher"


class SmallFolder(ModelFolder):
    """Its images are its teacher's, and so are the names of its classes, which may be renamed."""

    def lessons(self) -> Sequence[ScoredBoxes] | None:
        """The boxes that it learns from, once `write_labels` has stored them."""
        return self.read_boxes(LABELS) if self.has(LABELS) else None


def _taught_by(teacher: ModelFolder) -> dict[str, str]:
    """Among a small detector's inputs: what ties it to this very model."""
    return {_TEACHER: teacher.final_weights_digest()}


def find_small(teacher: ModelFolder) -> SmallFolder | None:
    """The finished one, unless it learnt from a model that lay in this folder before."""
    small = SmallFolder(teacher.path / _FINISHED)
    return small if small.is_trained() and small.was_given(_taught_by(teacher)) else None


def open_small(teacher: ModelFolder) -> SmallFolder:
    if small := find_small(teacher):
        return small
    raise SpdlError(
        f"There is no small detector of {teacher.title} yet. `spdl export {teacher.first.path} "
        f"--model {teacher.number} --small --out FILE.onnx` trains it."
    )


@contextmanager
def training_small(teacher: ModelFolder, cfg: CfgNode) -> Iterator[SmallFolder]:
    """A locked folder to train in, with any progress that was made under this config.

    When the block succeeds, it becomes the model's small detector.
    """
    finished, folder = (SmallFolder(teacher.path / name) for name in (_FINISHED, _IN_TRAINING))
    for own in (finished, folder):
        is_taken = own.path.is_file() or any(own.path.glob("[!.]*"))
        if is_taken and not (own.is_begun() and _TEACHER in own.inputs()):
            raise SpdlError(f"{own.path} is where the small detector goes. Move it away.")
    inputs = _taught_by(teacher) | {"settings": value_digest(cfg.dump())}
    lock = folder.lock()
    try:
        if not (folder.is_begun() and folder.was_given(inputs)):
            folder.remove(FINAL_MODEL, CLASSES, LABELS)  # Or `begin` would keep them.
            begin(folder, cfg, inputs)
        yield folder
    finally:
        lock.release()
    shutil.rmtree(finished.path, ignore_errors=True)
    folder.path.rename(finished.path)
