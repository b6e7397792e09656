"""Where an image's proposals come from: a file, or Selective Search through the cache."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import SpdlError
from ..modeling.inputs import read_record
from ..proposals.files import read_proposals
from ..proposals.selective_search import MAX_BOXES, VERSION, WORKING_SIDE, selective_search
from ..structures.records import ImageRecord
from ..utils.cache import Cache

_BYTES_PER_BOX = 16


class SearchedProposals:
    """Gives a record's (R, 4) xyxy proposals, best first, by Selective Search."""

    def __init__(self, cache: Cache, white_level: float = 0) -> None:
        self._cache, self._white_level = cache, white_level
        self._stored = cache.namespace(
            "proposals", [VERSION, white_level] if white_level else VERSION
        )

    def __call__(self, record: ImageRecord) -> np.ndarray:
        def search() -> dict[str, np.ndarray]:
            rgb = read_record(record, WORKING_SIDE, self._white_level)
            return {"boxes": selective_search(rgb, record.width, record.height)}

        return self._stored.fetch(record.digest, search)["boxes"]

    def lacks(self, record: ImageRecord) -> bool:
        return record.digest not in self._stored

    def announce(self, records: Sequence[ImageRecord]) -> None:
        """Say how much disk these images' proposals will take, and stop if there is too little."""
        size = len(records) * MAX_BOXES * _BYTES_PER_BOX
        self._cache.announce(f"proposals of {len(records)} images", size)

    def fill(self, records: Sequence[ImageRecord]) -> None:
        for record in records:
            if self.lacks(record) and self._cache.has_room():
                self(record)


class ListedProposals:
    """Gives a record's proposals from the user's files, one for each set.

    Args:
        image_ids: by the set's name, the ids of all its images.
    """

    def __init__(self, files: Sequence[str], image_ids: Mapping[str, list[str]]) -> None:
        names = list(image_ids)
        if len(files) != len(names):
            raise SpdlError(f"Give one proposal file for each of {names}, not {files}.")
        self._files = dict(zip(names, files, strict=True))
        self._boxes: dict[tuple[str, str], np.ndarray] = {}
        for name, file in self._files.items():
            listed = read_proposals(Path(file), image_ids[name])
            self._boxes |= {(name, image_id): boxes for image_id, boxes in listed.items()}

    def __call__(self, record: ImageRecord) -> np.ndarray:
        boxes = self._boxes.get(record.key, np.zeros((0, 4), np.float32)).clip(0, record.scale)
        boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
        if not len(boxes):
            raise SpdlError(
                f"{self._files[record.dataset]} has no proposals for {record.file_name} (id "
                f"'{record.image_id}'). Add them, or leave DATASETS.PROPOSAL_FILES_TRAIN and "
                "_TEST empty to have Selective Search make them."
            )
        return boxes
