"""The options and the closing words of the commands that write boxes."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..export.exporter import ExportResult

_FORMATS = ("coco", "voc", "yolo", "label-studio", "csv", "counts", "scores", "megadetector")


def add_export_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument("--format", choices=_FORMATS, default="coco", help="by default coco")
    parser.add_argument(
        "--events",
        type=float,
        metavar="SECONDS",
        help="count by event: a video, a group, or a folder's photos without a longer pause",
    )
    parser.add_argument("--draw", action="store_true", help="also draw the boxes, in DIR/drawn")
    parser.add_argument("--crops", action="store_true", help="also save each object, in DIR/crops")
    parser.add_argument(
        "--keep-gps", action="store_true", help="leave the GPS position in the copies of photos"
    )


def _score(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("must be between 0 and 1")
    return float(text)


def add_min_score(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-score", type=_score, metavar="S", help="by default per class, chosen from the tags"
    )


def add_thresholds(parser: argparse.ArgumentParser) -> None:
    add_min_score(parser)
    parser.add_argument(
        "--max-false-alarms",
        type=float,
        metavar="SHARE",
        help="instead, the share of negatives that may get a box, such as 0.05",
    )


def add_moved_images(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="where the training images are, if they moved"
    )


def print_skipped(skipped: list[dict[str, str]]) -> None:
    for item in skipped:
        print(f"Skipped {item['file']}: {item['reason']}.", file=sys.stderr)


def print_result(result: "ExportResult") -> None:
    if result.ignored:
        print(
            f"Left out {result.ignored} crowds or ignored boxes, which only coco and voc can mark.",
            file=sys.stderr,
        )
    if result.dropped:
        print(f"Dropped {result.dropped} frames to keep up.", file=sys.stderr)
    verified = f" ({result.verified} of them verified)" if result.verified else ""
    covered = [f"{result.images - result.frames} images"] if result.images > result.frames else []
    if result.frames:
        of_videos = f" of {result.videos} videos" if result.videos > 1 else ""
        covered.append(f"{result.frames} frames{of_videos}")
    print(f"Wrote {result.boxes} boxes{verified} on {' and '.join(covered)} to {result.out}.")
