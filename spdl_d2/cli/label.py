"""Write boxes for the training images, consistent with their tags."""

import argparse
import sys

from ..errors import SpdlError
from .export_options import add_export_options, add_moved_images, print_result, print_skipped
from .places import add_run

_SKIPPED_SHOWN = 10  # If the images have moved, all of them are missing.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_export_options(parser)
    parser.add_argument(
        "--hardest", type=int, metavar="N", help="only the N images most worth correcting"
    )
    add_moved_images(parser)
    parser.add_argument(
        "--no-masks", dest="masks", action="store_false", help="boxes only, even if RUN has masks"
    )


def run(args: argparse.Namespace) -> None:
    from ..api.label import label

    result = label(
        args.run,
        args.out,
        model=args.model,
        format=args.format,
        draw=args.draw,
        crops=args.crops,
        keep_gps=args.keep_gps,
        events=args.events,
        hardest=args.hardest,
        images=args.images,
        masks=args.masks,
    )
    print_skipped(result.skipped[:_SKIPPED_SHOWN])
    if more := len(result.skipped[_SKIPPED_SHOWN:]):
        print(f"Skipped {more} more images.", file=sys.stderr)
    print_result(result)
    if result.unwritten:
        raise SpdlError(
            f"{result.unwritten} images could not be copied, drawn or cropped. If they have "
            "moved, give their folder with --images."
        )
