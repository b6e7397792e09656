"""Run Selective Search, and write Detectron2's proposal format."""

import argparse
from pathlib import Path

from .places import add_images


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_images(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.pkl")


def run(args: argparse.Namespace) -> None:
    from . import commands

    commands.proposals(args)
