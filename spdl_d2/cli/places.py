"""The arguments that several commands share."""

import os
import sys
from argparse import ArgumentParser
from pathlib import Path


def add_images(parser: ArgumentParser) -> None:
    parser.add_argument("images", type=Path, metavar="IMAGES", help="a folder of images")


def add_run_folder(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="the --out of `spdl train`")


def add_run(parser: ArgumentParser) -> None:
    """For a command that uses one model. `main` says which that is."""
    add_run_folder(parser)
    parser.add_argument(
        "--model", type=int, metavar="N", help="instead of the current one; 0 is the first"
    )
    parser.set_defaults(uses_model=True)


def add_small(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--small", action="store_true", help="use the detector of `spdl export --small`"
    )


def name_model(run: Path, number: int | None) -> None:
    from ..runs.run import Run, open_model

    model = open_model(run, number)
    count = len(Run(run).models())
    others = f", which has {count}; `spdl models` lists them" if count > 1 else ""
    if os.environ.get("RANK", "0") == "0":  # Under torchrun, once is enough.
        print(f"Using {model.title}{others}.", file=sys.stderr)


def add_moved_images(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--images",
        type=Path,
        metavar="DIR",
        help="where the training images are now, if they moved",
    )
