"""Write the detector as one ONNX file, which needs only ONNX Runtime."""

import argparse
from pathlib import Path

from .export_options import add_moved_images, add_thresholds
from .places import add_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    add_thresholds(parser)
    parser.add_argument(
        "--max-objects", type=int, metavar="N", help="in one image; by default the run's limit"
    )
    parser.add_argument(
        "--int8", action="store_true", help="smaller and faster on a CPU, but less exact"
    )
    add_moved_images(parser)
    parser.add_argument(
        "--small", action="store_true", help="a detector for real time, trained first if need be"
    )
    parser.add_argument(
        "--size", type=int, metavar="N", help="its input's side; by default from the objects' sizes"
    )
    parser.add_argument(
        "--static", action="store_true", help="pad its outputs to one length, as OpenCV needs"
    )


def run(args: argparse.Namespace) -> None:
    from ..api.export import export_onnx

    result = export_onnx(
        args.run,
        args.out,
        model=args.model,
        min_score=args.min_score,
        max_false_alarms=args.max_false_alarms,
        max_objects=args.max_objects,
        int8=args.int8,
        images=args.images,
        small=args.small,
        size=args.size,
        static=args.static,
        settings=args.settings,
    )
    megabytes = result.out.stat().st_size / 1e6
    print(f"Wrote {result.out} ({megabytes:.0f} MB), checked against the run.")
    if result.uses_grid:
        print("A fixed grid of boxes stands in for Selective Search.")
    if result.size:
        print(f"It sees each image at {result.size} x {result.size} pixels.")
    print(result.verdict())
