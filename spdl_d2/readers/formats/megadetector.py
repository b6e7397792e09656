"""MegaDetector's results: a model's boxes, each with a confidence and perhaps a species."""

from pathlib import Path
from typing import Any

from ...errors import SpdlError
from .documents import expecting
from .labels import EVERY_CLASS, Label, Labels
from .presence import FAINTEST
from .shapes import Shape

# What MegaDetector's authors advise, for files that do not state their own thresholds.
_THRESHOLD, _THRESHOLD_OF_V4, _SPECIES_THRESHOLD = 0.2, 0.8, 0.75
_NO_SPECIES = ("animal", "no cv result")  # What a classifier answers when it cannot tell.


def is_megadetector(content: Any) -> bool:
    entries = content.get("images") if isinstance(content, dict) else content
    first = entries[0] if isinstance(entries, list) and entries else None
    return (
        isinstance(first, dict)
        and "file" in first
        and ("detections" in first or "failure" in first)
    )


def _name(detection: dict[str, Any], content: dict[str, Any], threshold: float) -> str | None:
    """The species if a classifier was run, and None where that was not sure of one."""
    name = content["detection_categories"].get(str(detection["category"]))
    if name != "animal" or not content.get("classification_categories"):
        return name
    ranked = detection.get("classifications") or [(None, 0)]
    number, confidence = max(ranked, key=lambda pair: pair[1])
    species = content["classification_categories"][str(number)] if confidence >= threshold else None
    return None if species in _NO_SPECIES else species


def read_megadetector(path: Path, content: Any) -> Labels:
    if not isinstance(content, dict) or "detection_categories" not in content:
        raise SpdlError(
            f"{path} looks like MegaDetector's results, but lacks 'detection_categories'. Only the "
            "standard form is read, which Timelapse reads too."
        )
    labels = Labels(path, "MegaDetector")
    with expecting(path, "MegaDetector file"):
        info = content.get("info") or {}
        advised = {**info.get("detector_metadata", {}), **info.get("classifier_metadata", {})}
        default = _THRESHOLD_OF_V4 if "v4" in str(info.get("detector")) else _THRESHOLD
        sure = advised.get("typical_detection_threshold", default)
        possible = min(sure, advised.get("conservative_detection_threshold", FAINTEST))
        sure_of_species = advised.get("typical_classification_threshold", _SPECIES_THRESHOLD)
        for image in content["images"]:
            if image.get("failure") or image.get("detections") is None:
                labels.skipped.append(
                    {"file": image["file"], "reason": "MegaDetector failed on it"}
                )
                continue
            labels.add(file := str(image["file"]), [])
            for item in image["detections"]:
                if (confidence := float(item["conf"])) >= possible:
                    name = _name(item, content, sure_of_species)
                    present = True if name and confidence >= sure else None
                    shape = Shape("xywh", list(item["bbox"]), full_size=1)
                    labels.add(file, [Label(name or EVERY_CLASS, shape, present=present)])
    labels.predicted = set(labels.images)
    labels.notes.append(f"These are a model's detections. Those from {sure:g} up count.")
    return labels
