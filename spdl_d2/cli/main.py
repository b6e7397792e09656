"""The `spdl` command: from a folder of tagged images to boxes.

Each command is a module with `add_arguments(parser)` and `run(args)`, whose docstring is its help.
They import their work inside `run`, so that asking for help loads no torch.
"""

import argparse
from collections.abc import Sequence

from .. import __version__
from ..utils.command import as_command
from . import (
    cache,
    check,
    evaluate,
    export,
    label,
    models,
    predict,
    proposals,
    report,
    retrain,
    review,
    tag,
    train,
)
from .places import name_model

_COMMANDS = {
    "check": check,
    "tag": tag,
    "train": train,
    "predict": predict,
    "label": label,
    "eval": evaluate,
    "report": report,
    "review": review,
    "retrain": retrain,
    "models": models,
    "export": export,
    "proposals": proposals,
    "cache": cache,
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("spdl", description="Train an object detector from tags.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        command.add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = build_parser()
    args, settings = parser.parse_known_args(argv)
    args.settings = settings  # Only `train` and `export` take KEY VALUE pairs.
    takes_settings = args.command in (train, export)
    unknown = [word for word in settings if not takes_settings or word.startswith("--")]
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    with as_command():
        if "uses_model" in args:
            name_model(args.run, args.model)
        args.command.run(args)
