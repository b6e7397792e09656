"""Say what was read, and what would hurt training."""

import argparse
import json
import sys
from pathlib import Path

from .places import add_images
from .tag_options import add_tag_options, tag_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_images(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument(
        "--draw", type=Path, metavar="DIR", help="draw the --boxes on copies of their images"
    )
    add_tag_options(parser)


def run(args: argparse.Namespace) -> None:
    from ..api.check import check, skipped_lines, summary_text

    summary = check(
        args.images,
        tags=args.tags,
        boxes=args.boxes,
        untagged=args.untagged,
        draw=args.draw,
        **tag_keywords(args),
    )
    if args.json:
        print(json.dumps(summary, indent=1))
        return
    print(summary_text(summary))
    for line in skipped_lines(summary):
        print(line, file=sys.stderr)
