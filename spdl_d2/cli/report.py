"""Write RUN/report.html: a verdict and example boxes for each class."""

import argparse

from .places import add_moved_images, add_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_moved_images(parser)


def run(args: argparse.Namespace) -> None:
    from ..api.report import write_report

    print(f"Wrote {write_report(args.run, images=args.images)}")
