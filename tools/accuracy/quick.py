"""Score the chooser's seed boxes on the training images, in seconds once their pools are stored."""

import argparse
import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from detectron2.modeling import build_model
from tabulate import tabulate

from spdl_d2.config_files import load_config
from spdl_d2.engine.datasets import RunData
from spdl_d2.engine.prepare import choose_patches, open_sources
from spdl_d2.readers.ground_truth import GroundTruth, read_boxed_folder
from spdl_d2.runs.images import with_digest
from spdl_d2.seeding import pipeline
from spdl_d2.seeding.choose import WEIGHTS, Weights
from spdl_d2.seeding.pool import Pool
from spdl_d2.seeding.sources.base import Context
from spdl_d2.structures.boxes import ScoredBoxes
from spdl_d2.structures.records import TaggedSet
from spdl_d2.utils.files import read_json, value_digest

from .runs import images_per_class, label_figures
from .sets import SETS


class Pooled(NamedTuple):
    """A set's training images. Only scoring sees `truths`."""

    images: TaggedSet
    truths: list[GroundTruth]
    pools: dict[int, Pool]
    patches: int


def read_set(data: Path, per_class: int) -> tuple[TaggedSet, list[GroundTruth]]:
    """With true tags, and with the true boxes of `per_class` images of each class."""
    coco = read_json(data / "train.json")
    classes, boxed = [x["name"] for x in coco["categories"]], images_per_class(coco, per_class, 0)
    found, records = read_boxed_folder(data / "train", data / "train.json", classes), []
    for record, truth in zip(found.records, found.ground_truth, strict=True):
        given = ScoredBoxes(
            truth.boxes, truth.classes, np.ones(len(truth.boxes)), ignore=truth.difficult
        )
        tags = sorted(set((given.sure() or given).classes.tolist()))
        verified = given if record.name in boxed else None
        records.append(replace(with_digest(record), tags=tags, verified=verified))
    return TaggedSet(classes, records), list(found.ground_truth)


def gather(data: Path, config: str, settings: Sequence[str], per_class: int = 0) -> Pooled:
    images, truths = read_set(data, per_class)
    cfg = load_config(config, ["MODEL.ROI_HEADS.NUM_CLASSES", len(images.classes), *settings])
    model, run = build_model(cfg).eval(), RunData.of_own_images(cfg, images, None)
    model.resize = replace(model.resize, patches=choose_patches(cfg, model, run, resuming=False))
    context = Context(cfg, model, open_sources(cfg, model, run)[0], run.cache)
    sources = pipeline.open_sources(context, images)
    pools = pipeline.gather_pools(context, sources, images, range(len(truths)))
    return Pooled(images, truths, dict(pools), model.resize.patches)


def stored(name: str, args: argparse.Namespace) -> Pooled:
    path = args.out / f"{name}_{value_digest([args.config, args.settings, args.per_class])[:8]}"
    if args.fresh or not path.is_file():
        args.out.mkdir(parents=True, exist_ok=True)
        pooled = gather(args.data / name, args.config, args.settings, args.per_class)
        path.write_bytes(pickle.dumps(tuple(pooled)))
    return Pooled(*pickle.loads(path.read_bytes()))


def score(pooled: Pooled, weights: Weights) -> tuple[float, float]:
    """The seed boxes' CorLoc and F1 at IoU 0.5, in the tagged images that are not boxed."""
    images, truths, pools, _ = pooled
    sample = pipeline.sample_by_class(images, np.random.default_rng(0))
    chooser = pipeline.Chooser(images, pools, sample, {}, weights)
    rows = [row for row, x in enumerate(images.records) if x.tags and x.verified is None]
    figures = label_figures([chooser.seeds(x).sure() for x in rows], [truths[x] for x in rows])
    precision, recall, corloc = (
        figures[f"label_{x}"] or 0 for x in ("precision", "recall", "CorLoc")
    )
    return corloc, 2 * precision * recall / max(precision + recall, 1e-9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder that tools.accuracy.sets wrote")
    add("--out", type=Path, default=Path("output/pools"))
    add("--sets", nargs="+", default=list(SETS))
    add("--per-class", type=int, default=0, help="boxed images for each class")
    add("--config", default="default")
    add("--settings", nargs="+", default=[], metavar="KEY VALUE")
    add("--fresh", action="store_true", help="gather the pools again, as after changing a source")
    args = parser.parse_args()
    sets = {name: stored(name, args) for name in args.sets}
    rows = [[name, x.patches, *score(x, WEIGHTS)] for name, x in sets.items()]
    print(tabulate(rows, ["", "patches", "CorLoc", "F1"], "github", ".1f"))


if __name__ == "__main__":
    main()
