"""A list of images with their boxes that lies on disk, so that its length costs no memory."""

import pickle
from array import array
from typing import IO

from .labelled import LabelledImage


class Spool:
    """Append all, then read by index, from one thread.

    Args:
        file: an empty temporary file that no other process can open, since pickles are trusted.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._starts = file, array("q")

    def append(self, image: LabelledImage) -> None:
        self._starts.append(self._file.tell())
        pickle.dump(image, self._file, pickle.HIGHEST_PROTOCOL)

    def __getitem__(self, index: int) -> LabelledImage:
        self._file.seek(self._starts[index])
        return pickle.load(self._file)
