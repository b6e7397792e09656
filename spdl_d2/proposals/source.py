"""Where a picture's proposals come from: a file, or Selective Search through the cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..cache import Cache
from ..data.pictures import read_picture
from ..data.records import Record, registered_dicts
from ..errors import SpdlError
from ..passes import map_threads, my_shard
from .files import read_proposals
from .selective_search import MAX_BOXES, VERSION, WORKING_SIDE, selective_search


class SearchedProposals:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._shelf = cache.shelf("proposals", VERSION)

    def __call__(self, record: Record) -> np.ndarray:
        def search() -> dict[str, np.ndarray]:
            picture = read_picture(record["file_name"], WORKING_SIDE)
            return {"boxes": selective_search(picture, record["width"], record["height"])}

        return self._shelf.fetch(record["digest"], search)["boxes"]

    def prepare(self, records: Sequence[Record]) -> None:
        missing = [record for record in my_shard(records) if record["digest"] not in self._shelf]
        self._cache.announce(f"proposals of {len(missing)} pictures", len(missing) * MAX_BOXES * 16)
        if self._cache.has_room():
            for _ in map_threads(self, missing, "Proposals"):
                if not self._cache.has_room():
                    break


class ListedProposals:
    """The user's own files, one for each of the registered sets `names`."""

    def __init__(self, files: Sequence[str], names: Sequence[str]) -> None:
        if len(files) != len(names):
            raise SpdlError(f"Give one proposal file for each of {names}, not {files}.")
        self._files = ", ".join(files)
        self._boxes: dict[str, np.ndarray] = {}
        for file, name in zip(files, names, strict=True):
            ids = [str(entry["image_id"]) for entry in registered_dicts(name)]
            self._boxes |= read_proposals(Path(file), ids)

    def __call__(self, record: Record) -> np.ndarray:
        boxes = self._boxes.get(str(record["image_id"]), np.zeros((0, 4), np.float32))
        boxes = boxes.clip(0, np.array([record["width"], record["height"]] * 2, np.float32))
        boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
        if not len(boxes):
            raise SpdlError(
                f"{self._files} has no proposals for {record['file_name']} (id "
                f"'{record['image_id']}'). Add them, or leave DATASETS.PROPOSAL_FILES_TRAIN and "
                "_TEST empty to have Selective Search make them."
            )
        return boxes

    def prepare(self, records: Sequence[Record]) -> None:
        for record in records:
            self(record)
