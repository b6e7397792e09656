"""Proposal files: Detectron2's pickles, and Fast R-CNN's MATLAB files."""

import io
import pickle
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from detectron2.structures import BoxMode
from scipy.io import loadmat

from ..errors import SpdlError
from ..utils.files import atomic_write, read_bytes
from ..utils.pickles import load_arrays_only

_FORMAT = 1


def _read_pickle(data: bytes) -> dict[str, np.ndarray]:
    content = load_arrays_only(data)
    if content.get("format", _FORMAT) > _FORMAT:
        raise ValueError("a newer release of spdl_d2 wrote it")
    ids = content["ids" if "ids" in content else "indexes"]  # The second names are Detectron 1's.
    scores = content["objectness_logits" if "objectness_logits" in content else "scores"]
    mode = BoxMode(content.get("bbox_mode", BoxMode.XYXY_ABS))
    proposals = {}
    for image_id, boxes, logits in zip(ids, content["boxes"], scores, strict=True):
        boxes = BoxMode.convert(np.array(boxes, np.float32).reshape(-1, 4), mode, BoxMode.XYXY_ABS)
        order = np.argsort(-np.array(logits, float).reshape(len(boxes)), kind="stable")
        proposals[str(image_id)] = boxes[order]
    return proposals


def _read_matlab(data: bytes, ids: Sequence[str]) -> dict[str, np.ndarray]:
    content = loadmat(io.BytesIO(data))
    cells = content["boxes"]
    if cells.dtype != object:  # The demo's form: one image, 0-based inclusive x1, y1, x2, y2.
        boxes = [cells + np.array([0, 0, 1, 1])]
    else:  # The data sets' form: a cell per image, 1-based inclusive y1, x1, y2, x2.
        boxes = [x.reshape(-1, 4)[:, [1, 0, 3, 2]] - np.array([1, 1, 0, 0]) for x in cells.ravel()]
    if len(boxes) != len(ids):
        raise ValueError(f"it has {len(boxes)} images and the data set has {len(ids)}")
    return {key: found.astype(np.float32) for key, found in zip(ids, boxes, strict=True)}


def read_proposals(path: Path, ids: Sequence[str]) -> dict[str, np.ndarray]:
    """xyxy boxes by image id, best first. A .mat file has no ids, and follows `ids`' order."""
    data = read_bytes(path)
    try:
        return _read_matlab(data, ids) if path.suffix.lower() == ".mat" else _read_pickle(data)
    except Exception as error:  # A foreign file can fail anywhere in pickle, SciPy or NumPy.
        raise SpdlError(
            f"{path} is not a usable proposal file: {error}. Expected Detectron2's .pkl (ids, "
            "boxes, objectness_logits) or Fast R-CNN's .mat; `spdl proposals` writes one."
        ) from error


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
