"""Write RUN/report.html."""

import argparse

from .places import add_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)


def run(args: argparse.Namespace) -> None:
    from . import commands

    commands.report(args)
