"""Proposal files: Detectron2's pickles, and Fast R-CNN's MATLAB files."""

import io
import logging
import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.structures import BoxMode
from scipy.io import loadmat

from ..errors import SpdlError
from ..utils.files import atomic_write, read_bytes
from ..utils.pickles import load_arrays_only

_FORMAT = 1
_MATLAB_LISTS = ("images", "image_ids", "ids", "imlist")  # Fast R-CNN's files use the first.


def _read_pickle(data: bytes) -> dict[str, np.ndarray]:
    content = load_arrays_only(data)
    if content.get("format", _FORMAT) > _FORMAT:
        raise ValueError("a newer release of spdl_d2 wrote it")
    ids = content["ids" if "ids" in content else "indexes"]  # The second names are Detectron 1's.
    scores = content.get("objectness_logits", content.get("scores"))
    if scores is None or not len(scores):
        scores = [None] * len(ids)
    mode = BoxMode(content.get("bbox_mode", BoxMode.XYXY_ABS))
    proposals = {}
    for image_id, boxes, logits in zip(ids, content["boxes"], scores, strict=True):
        boxes = BoxMode.convert(_four_columns(boxes), mode, BoxMode.XYXY_ABS)
        if logits is not None and np.size(logits):  # Without scores, the file's order stands.
            boxes = boxes[np.argsort(-np.array(logits, float).reshape(len(boxes)), kind="stable")]
        proposals[str(image_id)] = boxes
    return proposals


def _four_columns(boxes: Any) -> np.ndarray:
    array = np.array(boxes, np.float32)
    if array.size and array.shape[-1] != 4:
        raise ValueError(f"its boxes have the shape {array.shape}, and not N x 4")
    return array.reshape(-1, 4)


def _spellings(name: str) -> Iterator[str]:
    """With ever fewer of its leading folders, with and without extension and leading zeros."""
    *folders, last = name.replace("\\", "/").casefold().split("/")
    for start in range(len(folders) + 1):
        for file in (last, last.rpartition(".")[0] or last):
            yield "/".join([*folders[start:], str(int(file)) if file.isdecimal() else file])


def _ids_of_listed(listed: np.ndarray, ids: Sequence[str]) -> list[str]:
    """The data set's id for each entry of a .mat file's list, which may hold file names."""
    cells = [np.ravel(cell)[0] for cell in listed.ravel()]
    names = [x.strip() if isinstance(x, str) else str(int(x)) for x in cells]
    by_spelling = defaultdict(set)
    for image_id in ids:
        for spelling in _spellings(image_id):
            by_spelling[spelling].add(image_id)
    found = [next(filter(None, map(by_spelling.get, _spellings(x))), set()) for x in names]
    if ids and not any(found):
        raise ValueError(f"it lists other images ('{names[0]}') than the data set ('{ids[0]}')")
    pairs = [(x, min(fits) if len(fits) == 1 else x) for x, fits in zip(names, found, strict=True)]
    # Of train/1.jpg and test/1.jpg, neither may claim the id 1.
    claims = Counter(image_id for _, image_id in set(pairs))
    return [image_id if claims[image_id] == 1 else name for name, image_id in pairs]


def _read_matlab(data: bytes, ids: Sequence[str]) -> dict[str, np.ndarray]:
    content = loadmat(io.BytesIO(data))
    cells = content["boxes"]
    if cells.dtype != object:  # The demo's form: one image, 0-based inclusive x1, y1, x2, y2.
        boxes = [_four_columns(cells) + np.array([0, 0, 1, 1])]
    else:  # The data sets' form: a cell per image, 1-based inclusive y1, x1, y2, x2.
        boxes = [_four_columns(x)[:, [1, 0, 3, 2]] - np.array([1, 1, 0, 0]) for x in cells.ravel()]
    if key := next((key for key in _MATLAB_LISTS if key in content), None):
        ids = _ids_of_listed(content[key], ids)
    if len(boxes) != len(ids):
        lister = f"its list '{key}'" if key else "the data set"
        raise ValueError(f"it has {len(boxes)} images and {lister} has {len(ids)}")
    return {key: found.astype(np.float32) for key, found in zip(ids, boxes, strict=True)}


def _corners_in_order(path: Path, proposals: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    swapped = [key for key, boxes in proposals.items() if (boxes[:, :2] > boxes[:, 2:]).any()]
    if swapped:
        logging.getLogger(__name__).warning(
            f"{path}: swapped corners are put in order, in the proposals of {len(swapped)} "
            f"image(s), such as '{swapped[0]}'."
        )
    for key in swapped:
        proposals[key] = np.sort(proposals[key].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    return proposals


def read_proposals(path: Path, ids: Sequence[str]) -> dict[str, np.ndarray]:
    """xyxy boxes by image id, best first. A .mat file that lists no images follows `ids`."""
    data = read_bytes(path)
    try:
        is_matlab = path.suffix.lower() == ".mat"
        return _corners_in_order(path, _read_matlab(data, ids) if is_matlab else _read_pickle(data))
    except Exception as error:  # A foreign file can fail anywhere in pickle, SciPy or NumPy.
        raise SpdlError(
            f"{path} is not a usable proposal file: {error}. Expected Detectron2's .pkl (ids, "
            "boxes, objectness_logits) or Fast R-CNN's .mat; `spdl proposals` writes one."
        ) from error


def is_our_file(path: Path) -> bool:
    try:
        return load_arrays_only(read_bytes(path)).keys() >= {"format", "ids", "boxes"}
    except Exception:  # As in `read_proposals`.
        return False


def write_proposals(path: Path, proposals: dict[str, np.ndarray]) -> None:
    content = {
        "format": _FORMAT,
        "ids": list(proposals),
        "boxes": list(proposals.values()),
        # Strictly falling, since Detectron2 reverses ties before it keeps the top boxes.
        "objectness_logits": [-np.arange(len(x), dtype=np.float32) for x in proposals.values()],
        "bbox_mode": int(BoxMode.XYXY_ABS),
    }
    with atomic_write(path) as file:
        pickle.dump(content, file, protocol=4)
