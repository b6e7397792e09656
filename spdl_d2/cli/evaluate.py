"""Score the detector against true boxes."""

import argparse
from pathlib import Path

from .places import add_images, add_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_images(parser)
    parser.add_argument(
        "--boxes", type=Path, required=True, metavar="PATH", help="in VOC, COCO or YOLO form"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def run(args: argparse.Namespace) -> None:
    from . import commands

    commands.evaluate(args)
