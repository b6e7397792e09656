"""Run Selective Search, and write Detectron2's proposal format."""

import argparse
from pathlib import Path

from .export_options import print_skipped
from .places import add_images


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_images(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.pkl")


def run(args: argparse.Namespace) -> None:
    from ..api.proposals import write_proposals

    result = write_proposals(args.images, args.out)
    print_skipped(result.skipped)
    print(f"Wrote the proposals of {result.images} images to {result.out}.")
