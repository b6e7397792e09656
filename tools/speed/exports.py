"""Accuracy, time and size of a run's ONNX files, beside `spdl predict`.

    python -m tools.speed.exports RUN IMAGES BOXES [--small] [--threads N]

Times on one thread are CPU times, and on more they are the clock's.

The large files see every image once, and their times include decoding. Their peer is the run's
backbone alone in ONNX Runtime, in float32, on images resized beforehand.

With --small, the small detector is trained if need be, and timed from pixels to final boxes. Its
peer is YOLO26n's network alone. They take turns, and each gets the best of its rounds. If IMAGES is
a split of the accuracy benchmark, it also counts the unrelated photos that the file boxes.
"""

import argparse
import io
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

from spdl_d2 import ScoredBoxes, export_onnx
from spdl_d2.evaluation.metrics import average_precisions, mean_or_none
from spdl_d2.export.onnx.check import detect, open_session
from spdl_d2.export.onnx.tracing import OPSET
from spdl_d2.inference.detector import Detector, load_detector
from spdl_d2.modeling.meta_arch import SpdlDetector
from spdl_d2.readers.ground_truth import BoxedFolder, read_boxed_folder
from spdl_d2.readers.images import read_image
from spdl_d2.runs.run import open_model
from spdl_d2.runs.small import find_small
from spdl_d2.small.training import ensure_small
from spdl_d2.structures.records import ImageRecord
from spdl_d2.utils.command import as_command

from ..accuracy.presence import unrelated_images
from .peers import yolo26n

Detect = Callable[[str], ScoredBoxes]
Table = list[list[Any]]
_COLUMNS = ("", "AP50", "AP75", "AP50 at the thresholds", "MB", "ms", "times the peer")
_PEER_IMAGES, _ROUNDS = 12, 5


def clock() -> float:
    return time.process_time() if torch.get_num_threads() == 1 else time.perf_counter()


def timed(function: Callable[[Any], Any], items: Sequence[Any]) -> tuple[list[Any], float]:
    """Each item's result, and the milliseconds for one."""
    function(items[0])  # The first call loads and compiles.
    start = clock()
    return list(map(function, items)), 1000 * (clock() - start) / len(items)


def in_torch(detector: Detector, path: str) -> ScoredBoxes:
    return ScoredBoxes.from_instances(detector.detect_file(path))


def in_onnx(file: Path, white_level: float) -> Detect:
    session = open_session(file.read_bytes())
    return lambda path: detect(session, read_image(path, white_level=white_level))


class BareBackbone(torch.nn.Module):
    def __init__(self, model: SpdlDetector) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        return list(self.model.embed(pixels).values())


def peer_timer(run: Path, boxed: BoxedFolder) -> Callable[[], float]:
    """A function that gives the peer's milliseconds an image."""
    model, file = load_detector(run, "cpu", precision="float32").model, io.BytesIO()
    inputs = [model.resize.read(record)[None] for record in boxed.records[:_PEER_IMAGES]]
    options: Any = {"input_names": ["x"], "dynamic_axes": {"x": {2: "height", 3: "width"}}}
    options |= {"f": file, "opset_version": OPSET, "dynamo": False}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(BareBackbone(model), (inputs[0],), **options)
    session = open_session(file.getvalue())
    return lambda: timed(lambda pixels: session.run(None, {"x": pixels.numpy()}), inputs)[1]


def scores(found: list[ScoredBoxes], boxed: BoxedFolder, thresholds: list[float]) -> list[Any]:
    """AP50, AP75, and AP50 at the thresholds."""
    kept = [boxes[boxes.scores >= np.array(thresholds)[boxes.classes]] for boxes in found]
    return [
        mean_or_none(average_precisions(boxes, boxed.ground_truth, iou).values())
        for boxes, iou in ((found, 0.5), (found, 0.75), (kept, 0.5))
    ]


def large_files(run: Path, boxed: BoxedFolder, folder: Path) -> Table:
    detector, files = load_detector(run, "cpu"), [x.file_name for x in boxed.records]

    def measure(detect_file: Detect, megabytes: float | None = None) -> list[Any]:
        found, milliseconds = timed(detect_file, files)
        return [*scores(found, boxed, detector.thresholds), megabytes, milliseconds]

    time_peer = peer_timer(run, boxed)
    before = time_peer()
    name = f"spdl predict, {str(detector.model.dtype).removeprefix('torch.')}"
    rows: Table = [[name, *measure(partial(in_torch, detector))]]
    for name, int8 in (("ONNX, float32", False), ("ONNX, int8", True)):
        file = export_onnx(run, folder / "run.onnx", min_score=0, int8=int8).out
        detect_file = in_onnx(file, detector.model.resize.white_level)
        rows.append([name, *measure(detect_file, file.stat().st_size / 1e6)])
    # The machine's speed may drift, so the peer gets the better of two times.
    return [*rows, ["the backbone alone", None, None, None, None, min(before, time_peer())]]


def small_files(
    run: Path, boxed: BoxedFolder, folder: Path, unrelated: Sequence[ImageRecord]
) -> Table:
    threads, peer = torch.get_num_threads(), yolo26n(folder)
    torch.set_num_threads(threads)  # Ultralytics has set its own number.
    teacher, start = open_model(run), clock()
    if not find_small(teacher):
        ensure_small(teacher)
        print(f"Training the small detector took {clock() - start:.0f} seconds.")
    large, small = (load_detector(run, "cpu", small=x) for x in (False, True))
    files = [record.file_name for record in boxed.records]
    images = [read_image(file, white_level=small.model.resize.white_level) for file in files]
    rows: Table = [
        [name, *scores([in_torch(x, file) for file in files], boxed, x.thresholds), None, None]
        for name, x in (("the run", large), ("the small detector, float32", small))
    ]

    def exported(**options: Any) -> bytes:
        result = export_onnx(run, folder / "small.onnx", small=True, **options)
        print(f"{options}: input {result.size}, agreement {result.agreement}")
        return result.out.read_bytes()

    content, peer_session = exported(), open_session(peer)
    if unrelated:
        detect_file = in_onnx(folder / "small.onnx", small.model.resize.white_level)
        with_box = sum(len(detect_file(x.file_name)) > 0 for x in unrelated)
        print(f"The file boxes {with_box} of {len(unrelated)} unrelated photos.")
    with_all = open_session(exported(min_score=0))  # AP needs the detections below the thresholds.
    pixels = np.random.default_rng(0).random((1, 3, 640, 640), np.float32)
    turns = (
        partial(detect, open_session(content)),
        lambda _: peer_session.run(None, {"images": pixels}),
    )
    rounds = [[timed(x, images[:_PEER_IMAGES])[1] for x in turns] for _ in range(_ROUNDS)]
    ours, theirs = np.min(rounds, axis=0)
    accuracy = scores([detect(with_all, rgb) for rgb in images], boxed, small.thresholds)
    return [
        *rows,
        ["its file", *accuracy, len(content) / 1e6, ours],
        ["YOLO26n's network at 640", None, None, None, len(peer) / 1e6, theirs],
    ]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("run", "images", "boxes"):
        parser.add_argument(name, type=Path, metavar=name.upper())
    parser.add_argument("--small", action="store_true", help="the small detector's file")
    parser.add_argument("--threads", type=int, default=1, metavar="N")
    args = parser.parse_args(argv)
    torch.set_num_threads(args.threads)
    boxed = read_boxed_folder(args.images, args.boxes, open_model(args.run).classes())
    with tempfile.TemporaryDirectory() as folder:
        if args.small:
            unrelated = unrelated_images(args.images.parent, args.images.name)
            rows = small_files(args.run.absolute(), boxed, Path(folder), unrelated)
        else:
            rows = large_files(args.run.absolute(), boxed, Path(folder))
    print(f"{len(boxed.records)} images")
    table = [[*row, row[-1] and row[-1] / rows[-1][-1]] for row in rows]
    print(tabulate(table, _COLUMNS, floatfmt=".2f"))


if __name__ == "__main__":
    with as_command():
        main()
