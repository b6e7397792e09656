"""Write RUN/report.html: a verdict and example boxes for each class."""

import argparse
from pathlib import Path

from .places import add_moved_images, add_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--out", type=Path, metavar="FILE.html", help="by default RUN/report.html")
    add_moved_images(parser)


def run(args: argparse.Namespace) -> None:
    from ..api.report import write_report

    page = write_report(args.run, model=args.model, out=args.out, images=args.images)
    print(f"Wrote {page}")
