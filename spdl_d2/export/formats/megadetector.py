"""MegaDetector's results file, which Timelapse and other tools for camera traps read."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ...utils.files import json_object
from ..folder import ExportFolder
from ..labelled import LabelledImage, LabelledSet

FILE = "megadetector.json"
_FORMAT_VERSION = "1.6"
_DIGITS = 4


def _detections(image: LabelledImage) -> Iterator[dict[str, Any]]:
    """A box is left, top, width and height, in fractions of the image. Category 0 means empty."""
    found = image.boxes
    corners = found.boxes.astype(float) / ([image.width, image.height] * 2)
    corners[:, 2:] -= corners[:, :2]
    for box, label, score in zip(corners, found.classes, found.scores.tolist(), strict=True):
        yield {
            "category": str(label + 1),
            "conf": round(score, _DIGITS),
            "bbox": box.round(_DIGITS).tolist(),
            **({"frame_number": image.frame} if image.video else {}),
        }


def _entries(labelled: LabelledSet) -> Iterator[dict[str, Any]]:
    for name, images in groupby(labelled.images(), lambda image: image.video or image.name):
        entry: dict[str, Any] = {"file": name, "detections": []}
        if video := labelled.videos.get(name):
            entry |= {"frame_rate": float(video.rate * video.stride), "frames_processed": []}
        for image in images:
            entry["detections"] += _detections(image)
            if video:
                entry["frames_processed"].append(image.frame)
        yield entry


def write(folder: ExportFolder, labelled: LabelledSet) -> None:
    # Every box has passed its class's threshold, so no reader should apply one of its own.
    lowest = round(min(float(x.boxes.scores.min(initial=1)) for x in labelled.images()), _DIGITS)
    advice = {"typical_detection_threshold": lowest, "conservative_detection_threshold": lowest}
    head = {
        "info": {
            "format_version": _FORMAT_VERSION,
            "detector": "spdl_d2",
            "detector_metadata": advice,
        },
        "detection_categories": {str(x): name for x, name in enumerate(labelled.classes, 1)},
    }
    with folder.open_text(FILE) as file:
        file.writelines(json_object(head, {"images": _entries(labelled)}))
