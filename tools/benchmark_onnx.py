"""Accuracy, time and size of a run's ONNX files, beside `spdl predict`.

    python tools/benchmark_onnx.py RUN IMAGES BOXES

Each variant sees every image once, on one core. Times are CPU times, and include decoding.
The peer is the run's backbone alone in ONNX Runtime, in float32, on images resized beforehand.
"""

import argparse
import io
import tempfile
import time
import warnings
from collections.abc import Callable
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

Detect = Callable[[str], ScoredBoxes]
_COLUMNS = ("", "AP50", "AP75", "AP50 at the thresholds", "MB", "ms", "times the peer")
_PEER_IMAGES = 12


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

    def milliseconds() -> float:
        session.run(None, {"x": inputs[0].numpy()})
        start = time.process_time()
        for pixels in inputs:
            session.run(None, {"x": pixels.numpy()})
        return 1000 * (time.process_time() - start) / len(inputs)

    return milliseconds


def measure(
    detect_file: Detect, boxed: BoxedFolder, thresholds: np.ndarray, megabytes: float | None = None
) -> list[Any]:
    detect_file(boxed.records[0].file_name)  # The first call loads and compiles.
    start = time.process_time()
    found = [detect_file(record.file_name) for record in boxed.records]
    milliseconds = 1000 * (time.process_time() - start) / len(found)
    kept = [boxes[boxes.scores >= thresholds[boxes.classes]] for boxes in found]
    scores = [
        mean_or_none(average_precisions(boxes, boxed.ground_truth, iou).values())
        for boxes, iou in ((found, 0.5), (found, 0.75), (kept, 0.5))
    ]
    return [*scores, megabytes, milliseconds]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("run", "images", "boxes"):
        parser.add_argument(name, type=Path, metavar=name.upper())
    args = parser.parse_args(argv)
    torch.set_num_threads(1)

    detector = load_detector(args.run, "cpu")
    boxed = read_boxed_folder(args.images, args.boxes, detector.classes)
    thresholds = np.array(detector.thresholds)
    time_peer = peer_timer(args.run, boxed)
    before = time_peer()
    name = f"spdl predict, {str(detector.model.dtype).removeprefix('torch.')}"
    rows: list[list[Any]] = [[name, *measure(partial(in_torch, detector), boxed, thresholds)]]
    with tempfile.TemporaryDirectory() as folder:
        for name, int8 in (("ONNX, float32", False), ("ONNX, int8", True)):
            result = export_onnx(args.run, Path(folder, "run.onnx"), min_score=0, int8=int8)
            detect_file = in_onnx(result.out, detector.model.resize.white_level)
            rows.append(
                [name, *measure(detect_file, boxed, thresholds, result.out.stat().st_size / 1e6)]
            )
    # The machine's speed may drift, so the peer gets the better of two times.
    peer = min(before, time_peer())
    rows.append(["the backbone alone", None, None, None, None, peer])
    print(f"{len(boxed.records)} images")
    print(tabulate([[*row, row[-1] / peer] for row in rows], _COLUMNS, floatfmt=".2f"))


if __name__ == "__main__":
    main()
