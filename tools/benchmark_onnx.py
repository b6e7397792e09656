"""Accuracy, time and size of a run's ONNX files, beside `spdl predict`.

    python tools/benchmark_onnx.py RUN IMAGES BOXES

Each variant sees every image once, on one core. Times are CPU times, and include decoding.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate

from spdl_d2 import ScoredBoxes, export_onnx
from spdl_d2.evaluation.metrics import average_precisions, mean_or_none
from spdl_d2.export.onnx.check import detect, open_session
from spdl_d2.inference.detector import Detector, load_detector
from spdl_d2.readers.ground_truth import BoxedFolder, read_boxed_folder
from spdl_d2.readers.images import read_image

Detect = Callable[[str], ScoredBoxes]
_COLUMNS = ("", "AP50", "AP75", "AP50 at the thresholds", "ms an image", "MB")


def in_torch(detector: Detector, path: str) -> ScoredBoxes:
    return ScoredBoxes.from_instances(detector.detect_file(path))


def in_onnx(file: Path) -> Detect:
    session = open_session(file.read_bytes())
    return lambda path: detect(session, read_image(path))


def measure(detect_file: Detect, boxed: BoxedFolder, thresholds: np.ndarray) -> list[float | None]:
    detect_file(boxed.records[0].file_name)  # The first call loads and compiles.
    start = time.process_time()
    found = [detect_file(record.file_name) for record in boxed.records]
    milliseconds = 1000 * (time.process_time() - start) / len(found)
    kept = [boxes[boxes.scores >= thresholds[boxes.classes]] for boxes in found]
    scores = [
        mean_or_none(average_precisions(boxes, boxed.ground_truth, iou).values())
        for boxes, iou in ((found, 0.5), (found, 0.75), (kept, 0.5))
    ]
    return [*scores, milliseconds]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("run", "images", "boxes"):
        parser.add_argument(name, type=Path, metavar=name.upper())
    args = parser.parse_args(argv)
    torch.set_num_threads(1)

    detector = load_detector(args.run, "cpu")
    boxed = read_boxed_folder(args.images, args.boxes, detector.classes)
    thresholds = np.array(detector.thresholds)
    name = f"spdl predict, {str(detector.model.dtype).removeprefix('torch.')}"
    rows = [[name, *measure(partial(in_torch, detector), boxed, thresholds)]]
    with tempfile.TemporaryDirectory() as folder:
        for name, int8 in (("ONNX, float32", False), ("ONNX, int8", True)):
            result = export_onnx(args.run, Path(folder, "run.onnx"), min_score=0, int8=int8)
            figures = measure(in_onnx(result.out), boxed, thresholds)
            rows.append([name, *figures, result.out.stat().st_size / 1e6])
    print(f"{len(boxed.records)} images")
    print(tabulate(rows, _COLUMNS, floatfmt=".1f"))


if __name__ == "__main__":
    main()
