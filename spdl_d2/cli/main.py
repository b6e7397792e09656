"""The `spdl` command: from a folder of tagged pictures to boxes."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import __version__
from ..engine.launch import as_command
from ..export.formats import FORMATS
from . import commands


def _score(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("must be between 0 and 1")
    return float(text)


def _add_tag_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tags",
        type=Path,
        metavar="FILE",
        help="a table (CSV, TSV, JSON Lines), CVAT's XML, COCO's JSON, or a folder of VOC or YOLO "
        "files; by default the labels beside the pictures, or else the names of their folders",
    )
    parser.add_argument("--image-column", metavar="NAME", help="the table's column of pictures")
    parser.add_argument("--tag-column", metavar="NAME", help="the table's column of tags")
    parser.add_argument(
        "--tag-separator",
        metavar="MARK",
        help="what separates a cell's tags: a mark, space or none",
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("spdl", description="Train an object detector from tags.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(command: Callable[..., None], name: str, *places: str) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        sub.set_defaults(command=command)
        meanings = {"images": "a folder of pictures", "run": "the --out of `spdl train`"}
        for place in places:
            sub.add_argument(place, type=Path, metavar=place.upper(), help=meanings[place])
        return sub

    check = add(commands.check, "check", "images")
    check.add_argument("--json", action="store_true", help="print JSON instead of text")
    train = add(commands.train, "train", "images")
    train.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    train.add_argument("--config", default="default", metavar="NAME_OR_FILE")
    train.epilog = "Any config key can follow as KEY VALUE, for example SPDL.ITERATIONS 2."
    for sub in (check, train):
        _add_tag_options(sub)
    predict = add(commands.predict, "predict", "run", "images")
    for sub in (predict, add(commands.label, "label", "run")):
        sub.add_argument("--out", type=Path, required=True, metavar="DIR")
        sub.add_argument("--format", choices=list(FORMATS), default="coco")
        sub.add_argument("--draw", action="store_true", help="also write pictures, to DIR/drawn")
    predict.add_argument(
        "--min-score", type=_score, metavar="S", help="by default per class, chosen from the tags"
    )
    evaluate = add(commands.evaluate, "eval", "run", "images")
    evaluate.add_argument(
        "--boxes", type=Path, required=True, metavar="PATH", help="in VOC, COCO or YOLO form"
    )
    evaluate.add_argument("--json", action="store_true", help="print JSON instead of text")
    add(commands.report, "report", "run")
    proposals = add(commands.proposals, "proposals", "images")
    proposals.add_argument("--out", type=Path, required=True, metavar="FILE.pkl")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = build_parser()
    args, settings = parser.parse_known_args(argv)
    args.settings = settings
    unknown = [x for x in args.settings if args.command is not commands.train or x.startswith("--")]
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    with as_command():
        args.command(args)
