"""The training images that a detector was kept from, and how the negatives among them score."""

from collections.abc import Sequence
from typing import NamedTuple

from .folder import ModelFolder
from .folder.names import UNSEEN


class Unseen(NamedTuple):
    names: Sequence[str] = ()
    negative_scores: Sequence[float] = ()  # Each negative's best score, of any class.


def read_unseen(model: ModelFolder) -> Unseen:
    if not model.has(UNSEEN):
        return Unseen()
    with model.parsing(UNSEEN):
        stored = model.read(UNSEEN)
        return Unseen(list(stored["names"]), list(map(float, stored["negative_scores"])))


def write_unseen(model: ModelFolder, unseen: Unseen) -> None:
    model.write(UNSEEN, unseen._asdict())
