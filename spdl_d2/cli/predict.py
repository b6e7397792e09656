"""Detect objects in images, videos and live frames. The same command again continues."""

import argparse
import os

from .export_options import add_export_options, add_thresholds, print_result, print_skipped
from .places import add_run, add_small


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="an image, a video or a folder of them; a camera's number; or a stream's address",
    )
    add_export_options(parser)
    add_small(parser)
    add_thresholds(parser)
    parser.add_argument(
        "--max-objects", type=int, metavar="N", help="in one image; by default the run's limit"
    )
    parser.add_argument(
        "--stride", type=int, default=1, metavar="N", help="look at every Nth frame of a video"
    )
    parser.add_argument("--masks", action="store_true", help="add a mask to each box, with SAM")
    parser.add_argument("--device", metavar="NAME", help="such as cpu or cuda:1")


def _predict(args: argparse.Namespace) -> None:
    from ..api.predict import predict
    from ..utils.logs import log_to

    with log_to(None):
        result = predict(
            args.run,
            args.source,
            args.out,
            model=args.model,
            small=args.small,
            format=args.format,
            draw=args.draw,
            crops=args.crops,
            keep_gps=args.keep_gps,
            events=args.events,
            min_score=args.min_score,
            max_false_alarms=args.max_false_alarms,
            max_objects=args.max_objects,
            stride=args.stride,
            masks=args.masks,
            device=args.device,
            shared=True,
        )
    if os.environ.get("RANK", "0") == "0" or "LOCAL_RANK" not in os.environ:
        print_skipped(result.skipped)
        print_result(result)


def run(args: argparse.Namespace) -> None:
    if "LOCAL_RANK" not in os.environ:  # torchrun sets it.
        return _predict(args)
    from ..engine.launch import launch

    # The processes exchange only boxes, for which they need no connection between their GPUs.
    launch(lambda: _predict(args), cuda=False)
