"""Write boxes for the training images, consistent with their tags."""

import argparse
from pathlib import Path

from .places import add_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--format", choices=["coco", "voc", "yolo"], default="coco")
    parser.add_argument("--draw", action="store_true", help="also write images, to DIR/drawn")


def run(args: argparse.Namespace) -> None:
    from . import commands

    commands.label(args)
