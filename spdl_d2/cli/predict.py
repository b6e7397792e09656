"""Detect objects in new images."""

import argparse
from pathlib import Path

from .places import add_images, add_run


def _score(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("must be between 0 and 1")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_images(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--format", choices=["coco", "voc", "yolo"], default="coco")
    parser.add_argument("--draw", action="store_true", help="also write images, to DIR/drawn")
    parser.add_argument(
        "--min-score", type=_score, metavar="S", help="by default per class, chosen from the tags"
    )


def run(args: argparse.Namespace) -> None:
    from . import commands

    commands.predict(args)
