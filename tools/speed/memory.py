"""The time and peak memory of the main commands and the review page's views, on many images.

The images are small and drawn, and the backbone is tiny and random, so that nearly all that grows
is what a command does and holds for each image. A few images are the peer. Linux only.
"""

import argparse
import csv
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

import numpy as np
from matplotlib import colormaps
from PIL import Image
from tabulate import tabulate

from spdl_d2.utils.command import as_command

from .peers import cost_of, run_python

SIDE, CLASSES = 42, 20
TINY_RECIPE = {
    "MODEL.DEVICE": "cpu",
    "MODEL.ROI_BOX_HEAD.CONV_DIM": 4,
    "MODEL.ROI_BOX_HEAD.FC_DIM": 16,
    "SPDL.PRECISION": "float32",
    "SPDL.BACKBONE.WEIGHTS": "",
    "SPDL.BACKBONE.DINOV2_WIDTH": 64,
    "SPDL.BACKBONE.DINOV2_DEPTH": 1,
    "SPDL.PATCHES": 9,
    "SPDL.TILES.MAX_IMAGE_PATCHES": 0,
    "SPDL.FIRST_BOXES.ZOOM_PATCHES": 0,
    "SPDL.DENSE.CHANNELS": 16,
    "SPDL.EDGES.PASSES": 0,
    "SPDL.ITERATIONS": 1,
    "SPDL.EPOCHS": 0,
    "SPDL.INIT.EPOCHS": 0,
}
# What a visit to each view of the review page asks for.
REQUESTS = (
    "api/state",
    "api/hardest?limit=20",
    "api/images?order=doubt",
    "api/cards?indices=0,1,2",
    "api/crops?label=0&limit=60",
    "api/tags",
    "api/classes",
    "api/models",
)


def draw_images(folder: Path, count: int) -> None:
    """One to three squares in each. A square's colour is its class."""
    random = np.random.default_rng(0)
    colours = colormaps["tab20"](range(CLASSES), bytes=True)[:, :3]
    folder.mkdir(parents=True)
    with (folder / "tags.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "tags"])
        for index in range(count):
            pixels = random.integers(64, size=(SIDE, SIDE, 3), dtype=np.uint8)
            labels = random.choice(CLASSES, random.integers(1, 4), replace=False)
            for label in labels:
                left, top = random.integers(SIDE // 2, size=2)
                pixels[top : top + SIDE // 2, left : left + SIDE // 2] = colours[label]
            Image.fromarray(pixels).save(folder / f"{index:07}.jpg")
            table.writerow([f"{index:07}.jpg", ";".join(f"colour {x}" for x in labels)])


def review(run: Path) -> dict[str, Sequence[float]]:
    """The cost of the whole visit, and the seconds until it starts and for each request."""
    began = time.perf_counter()
    command = [sys.executable, "-u", "-m", "spdl_d2", "review", str(run), "--port", "0"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert server.stdout
    try:
        words = (word for line in server.stdout for word in line.split())
        address = next(word for word in words if word.startswith("http://127.0.0.1:"))
        times = [began, time.perf_counter()]
        for request in REQUESTS:
            with build_opener(ProxyHandler({})).open(address + request) as answer:
                json.load(answer)
            times.append(time.perf_counter())
    finally:
        os.kill(server.pid, signal.SIGTERM)
    steps = zip(("start", *REQUESTS), np.diff(times), strict=True)
    return {"review": cost_of(server, began)[1], **{f"review: {x}": [y] for x, y in steps}}


def measure(count: int, scratch: Path) -> dict[str, Sequence[float]]:
    images, run, spdl = scratch / "images", scratch / "run", ("-m", "spdl_d2")
    draw_images(images, count)
    settings = [word for pair in TINY_RECIPE.items() for word in pair]
    commands = {
        "check": ("check", images),
        "train": ("train", images, "--out", run, *settings),
        "label": ("label", run, "--out", scratch / "labels"),
        "label --hardest": ("label", run, "--out", scratch / "hardest", "--hardest", 50),
        "report": ("report", run),
        "models": ("models", run),
        "predict": ("predict", run, images, "--out", scratch / "predicted"),
        "eval": ("eval", run, images),
        "export": ("export", run, "--out", scratch / "model.onnx"),
    }
    costs: dict[str, Sequence[float]] = {}
    for name, words in commands.items():
        costs[name] = run_python(*spdl, *words, SPDL_CACHE=str(scratch / "cache"))
        print(f"{name}, {count} images: {costs[name]}", file=sys.stderr)
    return costs | review(run)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[500, 200_000], help="of images")
    parser.add_argument("--keep", type=Path, help="a new folder that keeps the images and runs")
    args, rows = parser.parse_args(), []
    with as_command(), TemporaryDirectory() as place:
        for count in args.counts:
            measured = measure(count, (args.keep or Path(place)) / str(count))
            rows += [[name, count, *cost] for name, cost in measured.items()]
    print(tabulate(sorted(rows), ["", "images", "seconds", "peak GB"], "github", floatfmt=".2f"))
