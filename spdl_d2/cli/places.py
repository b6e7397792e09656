"""The arguments that several commands share."""

from argparse import ArgumentParser
from pathlib import Path


def add_images(parser: ArgumentParser) -> None:
    parser.add_argument("images", type=Path, metavar="IMAGES", help="a folder of images")


def add_run(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="the --out of `spdl train`")


def add_moved_images(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--images",
        type=Path,
        metavar="DIR",
        help="where the training images are now, if they moved",
    )
