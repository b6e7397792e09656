"""Say what was read, and what would hurt training."""

import argparse

from .places import add_images
from .tag_options import add_tag_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_images(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    add_tag_options(parser)


def run(args: argparse.Namespace) -> None:
    from . import commands

    commands.check(args)
