"""Train a detector. The same command again continues an interrupted run."""

import argparse
from pathlib import Path

from .places import add_images
from .tag_options import add_tag_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_images(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    parser.add_argument("--config", default="default", metavar="NAME_OR_FILE")
    parser.epilog = "Any config key can follow as KEY VALUE, for example SPDL.ITERATIONS 2."
    add_tag_options(parser)


def run(args: argparse.Namespace) -> None:
    from . import commands

    commands.train(args)
