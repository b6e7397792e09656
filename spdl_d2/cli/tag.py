"""Tag images from the names of the classes alone, and write the tags as a table."""

import argparse
import sys
from pathlib import Path

from .places import add_images
from .tag_options import add_names, add_tag_options, tag_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_images(parser)
    add_names(parser, required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="CSV", help="for --tags")
    parser.add_argument("--device", help="cpu, cuda or mps (default: cuda, if there is one)")
    add_tag_options(parser, for_training=False)


def run(args: argparse.Namespace) -> None:
    from ..api.check import skipped_lines, summary_text
    from ..api.tag import tag

    summary = tag(
        args.images,
        args.names,
        args.out,
        tags=args.tags,
        tag_model=args.tag_model,
        device=args.device,
        **tag_keywords(args),
    )
    print(summary_text(summary))
    for line in skipped_lines(summary):
        print(line, file=sys.stderr)
    print(f"The model-labelled tags are in {args.out}. To correct one, write 1 or 0 in its cell.")
