"""Train a run's next model on its corrections. The same command again continues."""

import argparse
import sys

from .places import add_moved_images, add_run_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_folder(parser)
    add_moved_images(parser)


def run(args: argparse.Namespace) -> None:
    from ..api.retrain import retrain

    result = retrain(args.run, images=args.images)
    for item in result.skipped:
        print(f"Left out {item['file']}: {item['reason']}.", file=sys.stderr)
    if not result.is_new:
        print(f"Retraining would change nothing: model {result.model} has learnt it all.")
    print(f"The current model of {args.run} is model {result.model}.")
