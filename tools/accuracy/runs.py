"""One run of the accuracy benchmark: choose its boxed images, train, and score it."""

import contextlib
import os
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import spdl_d2
from spdl_d2.evaluation.corrected import score_on_corrections
from spdl_d2.evaluation.metrics import FALSE_ALARM, HIT, corloc, detection_scores, match
from spdl_d2.evaluation.signs import read_signs
from spdl_d2.readers.ground_truth import GroundTruth, read_boxed_folder
from spdl_d2.report.verdicts import judge_classes
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.structures.boxes import NO_BOXES, ScoredBoxes
from spdl_d2.structures.records import TaggedSet
from spdl_d2.utils.files import read_json, write_json

from .groups import COLUMN, write_groups
from .presence import presence_figures
from .tags import (
    Tags,
    a_fifth,
    audit_figures,
    link_unrelated,
    main_subjects,
    model_tag_figures,
    true_tags,
    with_wrong_tags,
    write_tags,
)

MODES = {
    "tags": "from tags alone",
    "control": "from tags, for as many steps, but every round trains on the seed boxes",
    "all": "every image boxed: the ceiling",
    "few": "the run from tags, continued with a few boxed images",
    "few_alone": "the same few boxed images, and no others",
    "hardest": "the run from tags, continued with the images that `label --hardest` picks",
    "random": "the same, with as many images picked at random",
    "main": "only the main subject of each image is tagged",
    "dirty": "the same, and a tenth of those tags are wrong",
    "dirty_control": "the control on those tags, all of which it believes",
    "fifth": "a fifth of the images are tagged, and the rest are given as --untagged",
    "fifth_alone": "that fifth, and no other image",
    "names": "no tags: a model gives them, from the names of the classes",
    "names_unrelated": "the same, where a third of the images are unrelated photos",
    "groups": "tags of groups of five frames, of which one to five show the classes",
    "frames": "the same frames, each with its own tags",
}
FROM_NAMES = ("names", "names_unrelated")
GROUPED = ("groups", "frames")
CONTINUED = ("few", "hardest", "random")
BUDGETED = (*CONTINUED, "few_alone")
CONTROL_SETTINGS = ("SPDL.PROTOCOL", "fixed", "SPDL.EVIDENCE.OVERRULE", "False")
FIGURES = "figures.json"
Coco = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """One run.

    Attributes:
        data: a set's folder, as sets.py lays it out.
        out: the folder for all of this recipe's runs on that set.
        mode: a key of MODES.
        config: as for `spdl train`.
        settings: keys and values, as for `spdl train`.
        split: "val" or "test".
        seed: of the training.
        draw: the seed of the choice of boxed images.
        per_class: how many images of each class are boxed, unless `share` is given.
        share: the share of all images that are boxed.
        cold: start from an empty cache and score only after training, for the times a user sees.
    """

    data: Path
    out: Path
    mode: str
    config: str = "default"
    settings: tuple[str, ...] = ()
    split: str = "val"
    seed: int = 0
    draw: int = 0
    per_class: int = 5
    share: float | None = None
    cold: bool = False

    @property
    def row(self) -> str:
        """Runs that differ only in seed and draw share a row of the table."""
        if self.mode not in BUDGETED:
            return self.mode
        budget = f"{100 * self.share:g}percent" if self.share else f"{self.per_class}perclass"
        return f"{self.mode}_{budget}"

    @property
    def folder(self) -> Path:
        draw = f"_draw{self.draw}" if self.mode in BUDGETED else ""
        return self.out / self.row / f"seed{self.seed}{draw}"

    @property
    def from_tags(self) -> "Job":
        return replace(self, mode="tags")


def boxed_count(coco: Coco, per_class: int, share: float | None) -> int:
    wanted = round(share * len(coco["images"])) if share else per_class * len(coco["categories"])
    return min(max(wanted, 1), len(coco["images"]))


def random_images(coco: Coco, count: int, draw: int) -> set[str]:
    names = [image["file_name"] for image in coco["images"]]
    return set(np.random.default_rng(draw).permutation(names)[:count].tolist())


def images_per_class(coco: Coco, count: int, draw: int) -> set[str]:
    """For each class in turn, `count` random images that are tagged with it and not yet chosen."""
    names = {image["id"]: image["file_name"] for image in coco["images"]}
    random = np.random.default_rng(draw)
    chosen: set[str] = set()
    for category in coco["categories"]:
        showing = {
            names[item["image_id"]]
            for item in coco["annotations"]
            if item["category_id"] == category["id"] and not item["iscrowd"]
        }
        chosen |= set(random.permutation(sorted(showing - chosen))[:count].tolist())
    return chosen


def only_images(coco: Coco, names: set[str]) -> Coco:
    images = [image for image in coco["images"] if image["file_name"] in names]
    ids = {image["id"] for image in images}
    annotations = [item for item in coco["annotations"] if item["image_id"] in ids]
    return coco | {"images": images, "annotations": annotations}


def choose_boxed(job: Job, coco: Coco) -> set[str]:
    """The names of the training images whose true boxes this run is given."""
    count = boxed_count(coco, job.per_class, job.share)
    if job.mode not in (*BUDGETED, "all"):
        return set()
    if job.mode == "all":
        return {image["file_name"] for image in coco["images"]}
    if job.mode == "hardest":
        with tempfile.TemporaryDirectory() as out:
            spdl_d2.label(job.from_tags.folder / "run", out, hardest=count)
            return {x["file_name"] for x in read_json(Path(out) / "annotations.json")["images"]}
    if job.mode == "random" or job.share:
        return random_images(coco, count, job.draw)
    return images_per_class(coco, job.per_class, job.draw)


def given_tags(job: Job, coco: Coco) -> Tags | None:
    """The tags of a mode that does not get the true ones."""
    if job.mode == "main":
        return main_subjects(coco)
    if job.mode in ("dirty", "dirty_control"):
        return with_wrong_tags(main_subjects(coco), coco, job.seed)
    if job.mode in ("fifth", "fifth_alone"):
        return a_fifth(true_tags(coco), job.seed)
    return None


def training_arguments(job: Job, coco: Coco, boxed: set[str]) -> dict[str, Any]:
    """For `spdl_d2.train`. This writes the only true boxes that training gets to see."""
    settings = [*job.settings, "SEED", str(job.seed)]
    arguments: dict[str, Any] = {
        "images": job.data / "train",
        "out": job.folder / "run",
        "tags": job.data / "train_tags.csv",
        "config": job.config,
        "settings": [*settings, *CONTROL_SETTINGS] if job.mode.endswith("control") else settings,
    }
    if tags := given_tags(job, coco):
        arguments["tags"] = write_tags(job.folder / "tags.csv", tags)
    if job.mode == "fifth":
        arguments["untagged"] = job.data / "train"
    if job.mode in FROM_NAMES:
        arguments |= {"tags": None, "names": [item["name"] for item in coco["categories"]]}
    if job.mode == "names_unrelated":
        arguments["untagged"] = link_unrelated(job.data, job.folder / "unrelated", job.seed)
    if job.mode in GROUPED:
        write_groups(job.data, job.folder, job.seed)
        arguments |= {"images": job.folder / "train", "tags": job.folder / f"{job.mode}.csv"}
    if job.mode == "groups":
        arguments["group_column"] = COLUMN
    if boxed:
        arguments["boxes"] = job.folder / "boxes.json"
        write_json(arguments["boxes"], only_images(coco, boxed))
    if job.mode == "few_alone":  # Images that no file mentions are left out.
        arguments["tags"] = arguments["boxes"]
    if job.mode in CONTINUED:
        arguments["from_run"] = job.from_tags.folder / "run"
    if not job.cold:  # This way the held-out images' features are cached for the next run.
        arguments |= {"val": job.data / job.split, "val_boxes": job.data / f"{job.split}.json"}
    return arguments


def read_with_truth(
    path: Path, data: Path, split: str
) -> tuple[list[str], list[str], list[ScoredBoxes], list[GroundTruth]]:
    """Classes, and the name, boxes and ground truth of each of a split's images.

    `path` is a COCO file that `spdl label` or `spdl predict` wrote.
    """
    classes = [item["name"] for item in read_json(data / f"{split}.json")["categories"]]
    truth = read_boxed_folder(data / split, data / f"{split}.json", classes)
    coco = read_json(path)
    labels = {item["id"]: classes.index(item["name"]) for item in coco["categories"]}
    names = {image["id"]: image["file_name"] for image in coco["images"]}
    rows: dict[str, list[ScoredBoxes]] = {}
    for item in coco["annotations"]:
        x, y, width, height = item["bbox"]
        box = ScoredBoxes(
            [x, y, x + width, y + height], labels[item["category_id"]], item.get("score", 1)
        )
        rows.setdefault(names[item["image_id"]], []).append(box)
    found = [ScoredBoxes.join(rows.get(record.name, [NO_BOXES])) for record in truth.records]
    return classes, [record.name for record in truth.records], found, truth.ground_truth


def label_figures(
    labels: Sequence[ScoredBoxes], truths: Sequence[GroundTruth]
) -> dict[str, float | None]:
    """Precision and recall over all objects at IoU 0.5, F1 at 0.75, and CorLoc."""
    objects = sum(int((~truth.difficult).sum()) for truth in truths)
    if not objects:
        return {}

    def count(iou: float) -> tuple[int, int]:
        pairs = zip(labels, truths, strict=True)
        verdicts = np.concatenate([match(*pair, iou).verdicts for pair in pairs])
        return int((verdicts == HIT).sum()), int((verdicts == FALSE_ALARM).sum())

    (hits, wrong), (tight_hits, tight_wrong) = count(0.5), count(0.75)
    return {
        "label_precision": 100 * hits / max(hits + wrong, 1),
        "label_recall": 100 * hits / objects,
        "label_F1_75": 200 * tight_hits / (tight_hits + tight_wrong + objects),
        "label_CorLoc": corloc([boxes.best_per_class() for boxes in labels], truths),
    }


def score_labels(path: Path, data: Path, boxed: set[str]) -> dict[str, float | None]:
    """Only on the images that were not boxed, since the others' labels are the given boxes."""
    _, names, labels, truths = read_with_truth(path, data, "train")
    kept = [index for index, name in enumerate(names) if name not in boxed]
    return label_figures([labels[index] for index in kept], [truths[index] for index in kept])


def warned_classes(run: Path) -> list[str]:
    """The classes whose boxes the report says to check, if it has no true boxes to go by."""
    model = ModelFolder(run)
    verdicts = judge_classes(
        model.classes(), read_signs(model), {}, {}, score_on_corrections(model)
    )
    return [verdict.name for verdict in verdicts if verdict.symptoms]


def _headline(scores: dict[str, Any]) -> dict[str, Any]:
    return {
        "AP50": scores["mAP"],
        "AP75": scores["AP75"],
        "AP": scores["COCO_AP"],
        "AP50_by_class": scores["AP"],
    }


def score_detections(path: Path, data: Path, split: str) -> dict[str, Any]:
    """The figures of a COCO file from `spdl predict --min-score 0`, of any release."""
    classes, _, found, truths = read_with_truth(path, data, split)
    return _headline(detection_scores(found, truths, classes))


def _cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def _train(job: Job, arguments: dict[str, Any]) -> dict[str, float]:
    """Returns the costs, unless part of the work was done before an interruption."""
    interrupted, train = arguments["out"].exists(), spdl_d2.train
    if job.cold:  # A continued run finds the cache that its run from tags left.
        owner = job.from_tags if job.mode in CONTINUED else job
        os.environ["SPDL_CACHE"] = str(owner.folder / "cache")
    wall, cpu = time.perf_counter(), _cpu_seconds()
    train(**arguments)
    costs = {
        "wall_seconds": time.perf_counter() - wall,
        "cpu_seconds": _cpu_seconds() - cpu,
        "peak_GB": _peak_gigabytes(),
    }
    return {} if interrupted else costs


def run_job(job: Job) -> None:
    """Write the job's figures. Call it in a fresh process, whose peak memory is then the job's."""
    job.folder.mkdir(parents=True, exist_ok=True)
    coco, run = read_json(job.data / "train.json"), job.folder / "run"
    with (
        (job.folder / "output.txt").open("a", encoding="utf-8") as log,
        contextlib.redirect_stdout(log),
        contextlib.redirect_stderr(log),
    ):
        boxed = choose_boxed(job, coco)
        figures: dict[str, Any] = {"boxed_images": len(boxed)}
        figures |= _train(job, training_arguments(job, coco, boxed))
        if job.cold:
            truth = job.data / f"{job.split}.json"
            figures |= _headline(spdl_d2.evaluate(run, job.data / job.split, truth))
        else:
            stages = read_json(run / "results.json")["stages"]
            figures |= _headline(read_json(run / "evaluations/val.json")["summary"])
            figures["stages"] = {stage["name"]: stage["mAP"] for stage in stages}
        if job.mode == "tags":
            figures |= presence_figures(run, job.data, job.split)
            figures["warned"] = warned_classes(run)
        if job.mode in ("main", "dirty") and (tags := given_tags(job, coco)):
            figures |= audit_figures(run / "tag_audit.csv", tags, true_tags(coco))
        if job.mode in FROM_NAMES:
            images = TaggedSet(ModelFolder(run).classes(), ModelFolder(run).records())
            figures |= model_tag_figures(images, true_tags(coco))
        if job.mode not in ("all", "few_alone", "fifth_alone"):
            with tempfile.TemporaryDirectory() as out:
                spdl_d2.label(run, out)
                truth = job.folder if job.mode in GROUPED else job.data
                figures |= score_labels(Path(out) / "annotations.json", truth, boxed)
    write_json(job.folder / FIGURES, figures, indent=1)
