"""Is it there at all? Whole images' answers, and the boxes that unrelated photos get.

As a command, it lays out the set "eight": eight of VOC's dogs, and no other image to train on.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spdl_d2.engine.retraining import detect_cached
from spdl_d2.evaluation.answers import auroc, score_answers
from spdl_d2.evaluation.metrics import detection_scores
from spdl_d2.inference.detector import load_detector
from spdl_d2.readers.ground_truth import read_boxed_folder
from spdl_d2.runs.images import with_digest
from spdl_d2.runs.run import open_model
from spdl_d2.structures.boxes import ScoredBoxes
from spdl_d2.structures.evidence import class_mask
from spdl_d2.structures.records import ImageRecord, TaggedSet
from spdl_d2.utils.files import read_json

from .sets import SIZES, lay_out, sample, voc, voc_boxes

_UNRELATED = 100
# They are VOC's photos, but for those with a class that the set has too.
_SHARED_WITH_VOC = {
    "aerial": ["aeroplane", "boat", "bus", "car"],
    "eight": ["dog"],
    "groceries": ["bottle"],
    "hardhats": ["person"],
}
_UNRELATED_TO_VOC = ("tools", "bccd", "neu", "pcb")


def _images_without(data: Path, split: str, shared: Sequence[str] = ()) -> list[ImageRecord]:
    if not (boxes := data / f"{split}.json").is_file():
        return []
    classes = [item["name"] for item in read_json(boxes)["categories"]]
    read = read_boxed_folder(data / split, boxes, classes)
    pairs = zip(read.records, read.ground_truth, strict=True)
    return [x for x, truth in pairs if not any(classes[k] in shared for k in truth.classes)]


def unrelated_images(data: Path, split: str) -> list[ImageRecord]:
    """From the sets that lie beside this one."""
    others = _UNRELATED_TO_VOC if data.name == "voc" else ["voc"]
    shared = _SHARED_WITH_VOC.get(data.name, ())
    found = [x for name in others for x in _images_without(data.parent / name, split, shared)]
    return sample(found, _UNRELATED)


def answer_figures(
    scores: np.ndarray, tagged: np.ndarray, thresholds: Sequence[float]
) -> dict[str, float | None]:
    """For (N, K) best scores and tags: whether an image shows anything, where some show nothing.

    Without such images, the AUROC is the classes' mean, and F1 counts the tags.
    """
    found = scores >= thresholds
    if not tagged.any(axis=1).all():
        scores, found, tagged = (x.max(axis=1) for x in (scores, found, tagged))
        area = auroc(scores, tagged)
    else:
        names = list(map(str, range(len(thresholds))))
        area = score_answers(scores, tagged, np.zeros_like(tagged), names, thresholds)["AUROC"]

    def f1(answers: np.ndarray) -> float:
        return float(200 * (answers & tagged).sum() / max(answers.sum() + tagged.sum(), 1))

    best = max((f1(scores >= x) for x in np.unique(scores[scores > 0])), default=0)
    return {"image_AUROC": area, "image_F1": f1(found), "best_image_F1": best}


def presence_figures(run: Path, data: Path, split: str) -> dict[str, float | None]:
    """Those that end in "_ungated" are of the detector without its check of familiarity."""
    model = open_model(run)
    detector = load_detector(model)
    classes, thresholds = detector.classes, detector.thresholds
    own = read_boxed_folder(data / split, data / f"{split}.json", classes)
    unrelated = unrelated_images(data, split)
    records = [
        replace(with_digest(x), image_id=index, tags=(), verified=None)
        for index, x in enumerate([*own.records, *unrelated])
    ]

    def detect() -> tuple[list[ScoredBoxes], np.ndarray, float | None]:
        found = list(detect_cached(model.config(), detector.model, TaggedSet(classes, records)))
        scores, count = np.stack([x.top_scores(len(classes)) for x in found]), len(own.records)
        has_box = (scores[count:] >= thresholds).any(axis=1)
        boxed = float(100 * has_box.mean()) if unrelated else None
        return found[:count], scores[:count], boxed

    _, scores, boxed = detect()
    tagged = class_mask([x.classes.tolist() for x in own.ground_truth], len(classes))
    detector.model.familiarity = None
    found, _, boxed_ungated = detect()
    return answer_figures(scores, tagged, thresholds) | {
        "unrelated": boxed,
        "unrelated_ungated": boxed_ungated,
        "AP50_ungated": detection_scores(found, own.ground_truth, classes)["mAP"],
    }


def lay_out_eight(downloads: Path, out: Path) -> None:
    def dogs(labels: Path, width: int = 0, height: int = 0) -> list:
        return [box for box in voc_boxes(labels, width, height) if box.name == "dog"]

    splits, sizes = voc(downloads, full=True)[0], SIZES | {"train": 8}
    with_dogs = {
        split: sample([x for x in pairs if x[0].is_file() and dogs(x[1])], sizes[split])
        for split, pairs in splits.items()
    }
    lay_out(with_dogs, dogs, out / "eight")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path, help="holds VOC2007")
    parser.add_argument("out", type=Path, help="the folder of the other sets")
    args = parser.parse_args()
    lay_out_eight(args.downloads, args.out)
