"""Where an image's proposals come from: a file, or Selective Search through the cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data.images import read_image
from ..data.records import ImageRecord
from ..data.registered import registered_dicts
from ..errors import SpdlError
from ..utils.cache import Cache
from ..utils.passes import my_shard
from ..utils.threads import map_threads
from .files import read_proposals
from .selective_search import MAX_BOXES, VERSION, WORKING_SIDE, selective_search


class SearchedProposals:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._stored = cache.namespace("proposals", VERSION)

    def __call__(self, record: ImageRecord) -> np.ndarray:
        def search() -> dict[str, np.ndarray]:
            image = read_image(record.file_name, WORKING_SIDE)
            return {"boxes": selective_search(image, record.width, record.height)}

        return self._stored.fetch(record.digest, search)["boxes"]

    def prepare(self, records: Sequence[ImageRecord]) -> None:
        missing = [record for record in my_shard(records) if record.digest not in self._stored]
        self._cache.announce(f"proposals of {len(missing)} images", len(missing) * MAX_BOXES * 16)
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

    def __call__(self, record: ImageRecord) -> np.ndarray:
        boxes = self._boxes.get(str(record.image_id), np.zeros((0, 4), np.float32))
        boxes = boxes.clip(0, np.array([record.width, record.height] * 2, np.float32))
        boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
        if not len(boxes):
            raise SpdlError(
                f"{self._files} has no proposals for {record.file_name} (id "
                f"'{record.image_id}'). Add them, or leave DATASETS.PROPOSAL_FILES_TRAIN and "
                "_TEST empty to have Selective Search make them."
            )
        return boxes

    def prepare(self, records: Sequence[ImageRecord]) -> None:
        for record in records:
            self(record)
