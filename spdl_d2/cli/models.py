"""List a run's models, or choose the current one, which the other commands use."""

import argparse

from tabulate import tabulate

from .places import add_run_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_folder(parser)
    parser.add_argument("--use", type=int, metavar="N", help="make this the current model")


def run(args: argparse.Namespace) -> None:
    from ..api.models import list_models, use_model

    if args.use is not None:
        use_model(args.run, args.use)
    rows = [
        [
            x["model"],
            "current" if x["current"] else "" if x["finished"] else "unfinished",
            *(x.get(key) for key in ("images", "boxed_images", "mAP")),
        ]
        for x in list_models(args.run)
    ]
    print(tabulate(rows, ["model", "", "images", "boxed", "mAP"], floatfmt=".1f", missingval="-"))
