#!/usr/bin/env python
"""Speed and memory on VOC 2007, each beside its peer in the same run. Linux only.

proposals  `spdl proposals` on one core, beside OpenCV contrib's fast Selective Search
network    mining, training and predicting, beside a stock Fast R-CNN and the bare backbone
cold       a whole run from an empty cache, beside the default backbone's bare forward pass
scale      training on 1,000 images, beside training on all 9,963
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone, build_model
from detectron2.utils.events import EventStorage
from tabulate import tabulate
from torch import nn

from spdl_d2 import Predictor, SpdlError
from spdl_d2.config_files import load_config
from spdl_d2.data.mapper import Draw, PseudoBoxMapper
from spdl_d2.data.registered import load_ground_truth, load_tagged_set
from spdl_d2.engine.datasets import Images
from spdl_d2.engine.run_folder import RunFolder
from spdl_d2.engine.schedule import build_optimizer
from spdl_d2.evaluation.metrics import proposal_recall
from spdl_d2.modeling.source import ImageSource
from spdl_d2.proposals.files import read_proposals
from spdl_d2.utils.command import as_command

Table = list[list[Any]]
SET = ("voc_2007_val",)
VOC_IMAGES = 9963
TRAIN_NET = Path(__file__).with_name("train_net.py")
STOCK_FAST_RCNN = [
    *("MODEL.META_ARCHITECTURE", "GeneralizedRCNN", "MODEL.BACKBONE.NAME", "StockDinoV2"),
    *("MODEL.PROPOSAL_GENERATOR.NAME", "PrecomputedProposals"),
    *("MODEL.ROI_HEADS.NAME", "StandardROIHeads", "MODEL.ROI_BOX_HEAD.NAME", "FastRCNNConvFCHead"),
    *("MODEL.ROI_BOX_HEAD.NUM_FC", 2, "MODEL.ROI_BOX_HEAD.FC_DIM", 1024),
    *("MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION", 7, "MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.05),
]


@BACKBONE_REGISTRY.register()
class StockDinoV2(Backbone):
    """The frozen `transformers` model. Detectron2's pooler needs the stride to be 16, not 14."""

    def __init__(self, cfg: Any, input_shape: ShapeSpec) -> None:
        from transformers import Dinov2Model

        super().__init__()
        self.net = Dinov2Model.from_pretrained(cfg.SPDL.BACKBONE.WEIGHTS).requires_grad_(False)

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        tokens = self.net(images).last_hidden_state[:, 1:].mT
        return {"tokens": tokens.unflatten(2, (images.shape[2] // 14, -1))}

    def output_shape(self) -> dict[str, ShapeSpec]:
        return {"tokens": ShapeSpec(channels=self.net.config.hidden_size, stride=16)}


def milliseconds(function: Callable[[Any], Any], items: Sequence[Any]) -> float:
    function(items[0])
    began = time.perf_counter()
    for item in items:
        function(item)
    return 1000 * (time.perf_counter() - began) / len(items)


def run(*arguments: Any, **environment: str) -> tuple[float, float]:
    """A Python command's seconds, and its peak memory in GB."""
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    child = subprocess.Popen(command, env=os.environ | environment, stdout=sys.stderr)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SpdlError(f"{' '.join(command)} failed.")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9


def proposals(args: argparse.Namespace, folder: Path) -> Table:
    if not hasattr(cv2, "ximgproc"):
        raise SpdlError("The peer is missing: install opencv-contrib-python-headless.")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    images = load_tagged_set(SET, args.images or 300)
    records, out = images.records, folder / "proposals.pkl"
    for batch in (records[:1], records):  # The first lets numba compile.
        for record in batch:
            shutil.copy(record.file_name, folder)
        cache = str(folder / f"cache{len(batch)}")
        seconds, _ = run("-m", "spdl_d2", "proposals", folder, "--out", out, SPDL_CACHE=cache)
    ours, theirs = list(read_proposals(out, []).values()), []
    began = time.perf_counter()
    for record in records:
        search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
        search.setBaseImage(cv2.imread(record.file_name))
        search.switchToSelectiveSearchFast()
        boxes = np.array(search.process()[:2000])
        theirs.append(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]))
    peer, truths = time.perf_counter() - began, load_ground_truth(SET, records, images.classes)
    return [
        ["", "ms an image", "recall at IoU 0.5"],
        ["spdl proposals", 1000 * seconds / len(records), proposal_recall(ours, truths)],
        ["OpenCV contrib", 1000 * peer / len(records), proposal_recall(theirs, truths)],
    ]


def network(args: argparse.Namespace, folder: Path) -> Table:
    settings = ["DATASETS.TRAIN", SET, "DATASETS.TEST", (), "MODEL.ROI_HEADS.NUM_CLASSES", 20]
    settings += ["SPDL.TRAIN_SUBSET", args.images or 32, "MODEL.DEVICE", "cpu"]
    cfg = load_config("sp_voc07", settings)
    ours, stock = build_model(cfg), build_model(load_config("sp_voc07", settings + STOCK_FAST_RCNN))
    data, predictor = Images(cfg), Predictor(args.run, device="cpu")
    data.prepare(ours)
    records, cached = data.train.records, data.source
    uncached = ImageSource(ours.framing, None, cached.proposals, 2000)

    def mine(record: dict[str, Any]) -> Any:
        scorer = ours.scorer(cached.input(record))
        return scorer(scorer.proposals).top_boxes(record.tags)

    def training(model: nn.Module, source: ImageSource, batch: int) -> float:
        optimizer, mapper = build_optimizer(cfg, model.train()), PseudoBoxMapper(source.view)

        def step(draws: list[Draw]) -> None:
            optimizer.zero_grad()
            inputs = [mapper(draw) for draw in draws]
            for regions in (image["proposals"] for image in inputs):
                regions.objectness_logits = torch.zeros(len(regions))  # Stock heads ask for them.
            losses = model(inputs)
            torch.stack(list(losses.values())).sum().backward()
            optimizer.step()
            torch.clear_autocast_cache()  # It would go on serving the weights of before the step.

        draws = [Draw(record, mine(record), False) for record in records]
        with EventStorage():
            batches = [draws[start : start + batch] for start in range(0, len(draws), batch)]
            return milliseconds(step, batches) * len(batches) / len(draws)

    def peer(mixed: bool) -> list[float]:
        with ours.autocast(mixed):
            with torch.no_grad():
                bare = milliseconds(lambda x: stock.backbone(x / 255), pixels)
                mining = milliseconds(lambda x: stock.eval()([uncached.input(x)]), records)
            return [bare, mining, training(stock, uncached, 1), bare]

    pixels = [ours.framing.read(record)[None] for record in records]
    files = [record.file_name for record in records]
    measured = {
        "backbone; peer: transformers": milliseconds(ours.embed, pixels),
        "mining; peer: stock Fast R-CNN": milliseconds(mine, records),
        "training; peer: the same": training(ours, cached, 16),
        "predicting, with proposals; peer: its bare backbone": milliseconds(predictor, files),
    }
    rows = zip(measured, measured.values(), peer(False), peer(True), strict=True)
    return [["ms an image", "ours", "peer, float32", "peer, our precision"], *map(list, rows)]


def cold(args: argparse.Namespace, folder: Path) -> Table:
    if Path(args.run).exists():
        raise SpdlError(f"{args.run} exists, so the run would not be cold. Name another --run.")
    cfg = load_config("sp_voc07", ["MODEL.ROI_HEADS.NUM_CLASSES", 20, "MODEL.DEVICE", "cpu"])
    ours, stock = build_model(cfg), StockDinoV2(cfg, ShapeSpec(channels=3))
    records = load_tagged_set(SET, args.images or 32).records
    pixels = [ours.framing.read(record)[None] / 255 for record in records]

    def bare(mixed: bool) -> float:
        with ours.autocast(mixed), torch.no_grad():
            return milliseconds(stock, pixels) / 1000 * VOC_IMAGES

    before = [bare(False), bare(True)]
    command = TRAIN_NET, "--config-file", args.config, "MODEL.DEVICE", "cpu"
    seconds, peak = run(*command, "OUTPUT_DIR", args.run, SPDL_CACHE=str(folder))
    # The machine's speed may drift over an hour, so the peer gets the better of two times.
    peers = np.minimum(before, [bare(False), bare(True)])
    return [
        ["minutes: ours", "peer, float32", "peer, our precision", "our peak GB"],
        [seconds / 60, *(peers / 60), peak],
    ]


def scale(args: argparse.Namespace, folder: Path) -> Table:
    """Proposals and features come from the cache; run the config first to fill it."""
    settings = ["DATASETS.TRAIN", ["voc_2007_trainval", "voc_2007_test"], "DATASETS.TEST", []]
    settings += ["SPDL.ITERATIONS", "1", "SPDL.MIN_STEPS", "0", "SPDL.EPOCHS", "0.25"]
    settings += ["SPDL.INIT.EPOCHS", "0.25", "SPDL.INIT.MIN_STEPS", "0"]
    settings += ["SPDL.FIRST_BOXES.ZOOM_PATCHES", "0", "SPDL.FIRST_BOXES.STEPS", "100"]
    settings += ["DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN", "200"]
    table: Table = [["images", "ms an image: seed boxes", "training and mining", "peak GB"]]
    for count in (1000, VOC_IMAGES):
        out = RunFolder(folder / str(count))
        command = TRAIN_NET, "--config-file", args.config
        _, peak = run(*command, *settings, "SPDL.TRAIN_SUBSET", count, "OUTPUT_DIR", out.path)
        results = out.read("results.json")
        first = results["preparation_seconds"]["first_boxes"]
        stages = sum(stage["seconds"] for stage in results["stages"])
        table.append([count, 1000 * first / count, 1000 * stages / count, peak])
    return table


if __name__ == "__main__":
    benchmarks = {function.__name__: function for function in (proposals, network, cold, scale)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", choices=list(benchmarks))
    parser.add_argument("--images", type=int, help="how many: 300 for proposals, otherwise 32")
    parser.add_argument("--config", default="sp_voc07", help="what cold and scale train")
    parser.add_argument(
        "--run", default="output/sp_voc07", help="the run that cold makes and network predicts with"
    )
    options = parser.parse_args()
    with as_command(), tempfile.TemporaryDirectory() as scratch:
        measured = benchmarks[options.benchmark](options, Path(scratch))
    print(tabulate(measured, "firstrow", "github", floatfmt=".2f"))
