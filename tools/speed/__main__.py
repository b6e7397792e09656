"""Speed and memory, each beside its peer in the same run. Linux only.

cold        train_net.py on VOC 2007 from an empty cache, beside the bare backbone
folder      `spdl train` on --images from an empty cache, then `spdl predict`, beside the same
operations  the device operations in a training step of 16 images, on the simulated device
optimizers  a step of our Muon on the two-stage head, beside timm's
scale       time and memory on some images, beside ten times as many
network     mining and training from the cache, beside a stock Fast R-CNN
proposals   `spdl proposals` on one core, beside OpenCV contrib's fast Selective Search
startup     `spdl --help` and `spdl check` on --images, beside `import torch`

Any KEY VALUE settings at the end go to the run that is measured.
`tools.speed.exports` measures the ONNX files, and `tools.speed.memory` a large set.
"""

import argparse
import os
import runpy
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import torch
from detectron2.engine.hooks import CallbackHook
from detectron2.modeling import build_model
from detectron2.utils.events import EventStorage
from tabulate import tabulate

from spdl_d2 import PseudoBoxMapper, SelfPacedTrainer, SpdlError
from spdl_d2.config_files import load_config
from spdl_d2.data.source import ImageSource
from spdl_d2.datasets.registered import load_ground_truth, load_tagged_set
from spdl_d2.engine.datasets import RunData
from spdl_d2.engine.prepare import open_sources
from spdl_d2.evaluation.metrics import proposal_recall
from spdl_d2.methods.scorer import Scorer
from spdl_d2.modeling.schedule import build_optimizer
from spdl_d2.proposals.files import read_proposals
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.structures.records import ImageRecord
from spdl_d2.utils.command import as_command

from .peers import STOCK_FAST_RCNN, BareBackbone, run_python, seconds_each

Table = list[list[Any]]
VOC_VAL = ("voc_2007_val",)
TRAIN_NET = Path(__file__).parents[1] / "train_net.py"
SIMULATED_DEVICE = Path(__file__).parents[2] / "tests" / "simdevice.py"
NO_ZOOM = ["SPDL.FIRST_BOXES.ZOOM_PATCHES", 0, "SPDL.FIRST_BOXES.STEPS", 50]


def _fresh_run(args: argparse.Namespace, scratch: Path) -> ModelFolder:
    if args.run and args.run.exists():
        raise SpdlError(f"{args.run} exists, so the run would not be cold. Name another --run.")
    return ModelFolder(args.run or scratch / "run")


def _profile(run: ModelFolder, total: float) -> Table:
    results = run.results()
    parts = dict(results["preparation_seconds"])
    parts["training, mining and testing"] = sum(stage["seconds"] for stage in results["stages"])
    parts["starting and ending"] = total - sum(parts.values())
    return [[f"  {name}".replace("_", " "), seconds] for name, seconds in parts.items()]


def cold(args: argparse.Namespace, scratch: Path) -> Table:
    config, run = args.config or "sp_voc07", _fresh_run(args, scratch)
    settings = ["MODEL.DEVICE", "cpu", "SPDL.SCORE_EVERY_STAGE", False, *args.settings]
    data = RunData(load_config(config, settings))
    images = [x for part in (data.train, *data.tests.values()) for x in part.records]
    peer = BareBackbone(images)
    before = peer.seconds()
    command = TRAIN_NET, "--config-file", config, *settings, "OUTPUT_DIR", run.path
    ours = run_python(*command, SPDL_CACHE=str(scratch / "cache"))
    # The machine's speed may drift during the run, so the peer gets the better of two times.
    floor = min(before, peer.seconds()) * len(images)
    return [
        [f"{len(images)} images", "seconds", "times the peer", "peak GB", "mAP"],
        ["bare backbone", floor, 1],
        [
            config,
            ours.seconds,
            ours.seconds / floor,
            ours.peak_gb,
            run.results()["stages"][-1]["mAP"],
        ],
        *_profile(run, ours.seconds),
    ]


def folder(args: argparse.Namespace, scratch: Path) -> Table:
    if not args.images:
        raise SpdlError("Give a folder of tagged images with --images.")
    run, spdl = _fresh_run(args, scratch), ("-m", "spdl_d2")
    flags = ["--config", args.config or "default", *(["--tags", args.tags] if args.tags else [])]
    command = *spdl, "train", args.images, "--out", run.path, *flags, *args.settings
    training = run_python(*command, SPDL_CACHE=str(scratch / "cache"))
    records = run.records()
    peer = BareBackbone(records)
    before = peer.seconds()
    # The time for one image is the start-up, which is taken off the folder's.
    one = run_python(*spdl, "predict", run.path, records[0].file_name, "--out", scratch / "one")
    every = run_python(*spdl, "predict", run.path, args.images, "--out", scratch / "all")
    floor, predicting = min(before, peer.seconds()) * len(records), every.seconds - one.seconds
    return [
        [f"{len(records)} images", "seconds", "times the peer", "peak GB"],
        ["bare backbone", floor, 1],
        ["spdl train", training.seconds, training.seconds / floor, training.peak_gb],
        *_profile(run, training.seconds),
        ["spdl predict, without start-up", predicting, predicting / floor, every.peak_gb],
    ]


def operations(args: argparse.Namespace, scratch: Path) -> Table:
    device = runpy.run_path(str(SIMULATED_DEVICE))
    device["install"]()
    counts, steps = device["COUNTS"], []
    settings = ["DATASETS.TRAIN", VOC_VAL, "DATASETS.TEST", (), "SPDL.TRAIN_SUBSET", 32, *NO_ZOOM]
    settings += ["MODEL.DEVICE", "sim", "SPDL.PRECISION", "bfloat16", "SOLVER.IMS_PER_BATCH", 16]
    settings += ["SPDL.ITERATIONS", 0, "SPDL.INIT.EPOCHS", 0, "SPDL.INIT.MIN_STEPS", 8]
    settings += ["OUTPUT_DIR", str(scratch), *args.settings]
    trainer = SelfPacedTrainer(load_config(args.config or "sp_voc07", settings))
    counting = CallbackHook(
        before_step=lambda _: counts.clear(), after_step=lambda _: steps.append(counts.copy())
    )
    trainer.register_hooks([counting])
    trainer.train()
    kinds = ["kernels", "uploads", "waits"]
    # Without the first step, which sets up the optimiser, and the last, which is checkpointed.
    means = np.mean([[step[kind] for kind in kinds] for step in steps[1:-1]], axis=0)
    return [[*kinds, "all"], [*means, means.sum()]]


def optimizers(args: argparse.Namespace, scratch: Path) -> Table:
    """The gradients are random, since no optimiser's time depends on them."""
    from timm.optim import Muon

    settings = ["SPDL.BACKBONE.WEIGHTS", "", "MODEL.ROI_HEADS.NUM_CLASSES", 20, *args.settings]
    cfg = load_config("default", ["MODEL.DEVICE", "cpu", *settings])
    ours = build_optimizer(cfg, build_model(cfg))
    matrices, others = (group["params"] for group in ours.param_groups)
    groups = [{"params": matrices, "use_muon": True}, {"params": others, "use_fallback": True}]
    theirs = Muon(groups, cfg.SOLVER.BASE_LR, momentum=0.9, nesterov=True, ns_steps=4)
    gradients = {x: torch.randn_like(x) for x in matrices + others}

    def step(optimizer: torch.optim.Optimizer) -> None:
        for parameter, gradient in gradients.items():
            parameter.grad = gradient.clone()
        optimizer.step()

    times = [1000 * seconds_each(step, [optimizer] * 5) for optimizer in (ours, theirs)]
    return [["", "ours", "timm's"], ["ms a step of Muon", *times]]


def scale(args: argparse.Namespace, scratch: Path) -> Table:
    """A shortened run. Proposals and features come from the cache, if it has them."""
    settings = ["DATASETS.TEST", [], "SPDL.ITERATIONS", 1, "SPDL.MIN_STEPS", 0, *NO_ZOOM]
    settings += ["SPDL.EPOCHS", 0.25, "SPDL.INIT.EPOCHS", 0.25, "SPDL.INIT.MIN_STEPS", 0]
    settings += ["DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN", 200, *args.settings]
    table: Table = [["images", "ms an image: training and mining", "peak GB"]]
    for count in (args.count or 500, 10 * (args.count or 500)):
        run = ModelFolder(scratch / str(count))
        command = TRAIN_NET, "--config-file", args.config or "sp_voc07", *settings
        cost = run_python(*command, "SPDL.TRAIN_SUBSET", count, "OUTPUT_DIR", run.path)
        seconds = sum(stage["seconds"] for stage in run.results()["stages"])
        table.append([count, 1000 * seconds / count, cost.peak_gb])
    return table


def network(args: argparse.Namespace, scratch: Path) -> Table:
    settings = ["DATASETS.TRAIN", VOC_VAL, "DATASETS.TEST", (), "MODEL.ROI_HEADS.NUM_CLASSES", 20]
    settings += ["SPDL.TRAIN_SUBSET", args.count or 32, "MODEL.DEVICE", "cpu"]
    cfg = load_config("sp_voc07", settings)
    ours, stock = build_model(cfg), build_model(load_config("sp_voc07", settings + STOCK_FAST_RCNN))
    data, mapper = RunData(cfg), PseudoBoxMapper(cfg, True)
    records, (cached, _) = data.train.records, open_sources(cfg, ours, data)
    uncached = ImageSource(ours.resize, None, cached.find_proposals, 2000)

    def mine(record: ImageRecord) -> Any:
        return Scorer.load(ours, cached, [record]).score_proposals()[0].top_boxes(record.tags)

    samples = [(record, mine(record)) for record in records]

    def stock_mining(sample: Any) -> None:
        with torch.no_grad(), ours.autocast():
            stock.eval()([mapper(uncached.dataset_dict(*sample))])

    def training(model: torch.nn.Module, source: ImageSource, size: int) -> float:
        optimizer = build_optimizer(cfg, model.train())

        def step(batch: list[Any]) -> None:
            optimizer.zero_grad()
            with ours.autocast(model is stock):
                losses = model([mapper(source.dataset_dict(*sample)) for sample in batch])
            torch.stack(list(losses.values())).sum().backward()
            optimizer.step()

        batches = [samples[start : start + size] for start in range(0, len(samples), size)]
        with EventStorage():
            return seconds_each(step, batches) * len(batches) / len(samples)

    return [
        ["ms an image", "ours", "stock Fast R-CNN"],
        ["mining", 1000 * seconds_each(mine, records), 1000 * seconds_each(stock_mining, samples)],
        ["training", 1000 * training(ours, cached, 16), 1000 * training(stock, uncached, 1)],
    ]


def proposals(args: argparse.Namespace, scratch: Path) -> Table:
    if not hasattr(cv2, "ximgproc"):
        raise SpdlError("The peer is missing: it is in OpenCV's contrib modules.")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    images = load_tagged_set(VOC_VAL, args.count or 300)
    records, out = images.records, scratch / "proposals.pkl"
    for batch in (records[:1], records):  # The first lets numba compile.
        for record in batch:
            shutil.copy(record.file_name, scratch)
        cache = str(scratch / f"cache{len(batch)}")
        cost = run_python("-m", "spdl_d2", "proposals", scratch, "--out", out, SPDL_CACHE=cache)
    ours, theirs = list(read_proposals(out, []).values()), []
    began = time.perf_counter()
    for record in records:
        search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
        search.setBaseImage(cv2.imread(record.file_name))
        search.switchToSelectiveSearchFast()
        boxes = np.array(search.process()[:2000])
        theirs.append(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]))
    peer_seconds = time.perf_counter() - began
    truths = load_ground_truth(VOC_VAL, records, images.classes)
    return [
        ["", "ms an image", "recall at IoU 0.5"],
        ["spdl proposals", 1000 * cost.seconds / len(records), proposal_recall(ours, truths)],
        ["OpenCV contrib", 1000 * peer_seconds / len(records), proposal_recall(theirs, truths)],
    ]


def startup(args: argparse.Namespace, scratch: Path) -> Table:
    commands = {
        "import torch": ["-c", "import torch"],
        "spdl --help": ["-m", "spdl_d2", "--help"],
        "spdl --version": ["-m", "spdl_d2", "--version"],
    }
    if args.images:
        tags = ["--tags", args.tags] if args.tags else []
        commands["spdl check"] = ["-m", "spdl_d2", "check", args.images, *tags]
    best = {name: min(run_python(*x).seconds for _ in range(3)) for name, x in commands.items()}
    rows = [[name, seconds, seconds / best["import torch"]] for name, seconds in best.items()]
    return [["", "seconds", "times the peer"], *rows]


if __name__ == "__main__":
    benchmarks = {
        x.__name__: x
        for x in (cold, folder, operations, optimizers, scale, network, proposals, startup)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", choices=list(benchmarks))
    parser.add_argument("--config", help="the recipe: sp_voc07, or for `folder` the default")
    parser.add_argument("--images", type=Path, help="a folder of images")
    parser.add_argument("--tags", type=Path, help="its tags, if they do not lie with the images")
    parser.add_argument("--count", "--pictures", type=int, help="how many of VOC's images to use")
    parser.add_argument("--run", type=Path, help="keep the run of `cold` or `folder` here")
    options, options_left = parser.parse_known_args()
    options.settings = options_left
    with as_command(), TemporaryDirectory() as place:
        measured = benchmarks[options.benchmark](options, Path(place))
    print(tabulate(measured[1:], measured[0], "github", floatfmt=".2f"))
