"""Correct a run's boxes and tags, and retrain, on a local page."""

import argparse

from .places import add_moved_images, add_run_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_folder(parser)
    parser.add_argument(
        "--port", type=int, metavar="N", help="on 127.0.0.1; by default 8642, or else a free one"
    )
    add_moved_images(parser)


def _announce(address: str) -> None:
    print(f"Open {address} in a browser. Every change is saved at once; Ctrl-C stops.", flush=True)


def run(args: argparse.Namespace) -> None:
    from ..api.review import serve_review

    serve_review(args.run, args.port, images=args.images, on_ready=_announce)
