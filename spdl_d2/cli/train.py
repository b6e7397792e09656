"""Train a detector. The same command again continues an interrupted run."""

import argparse
from pathlib import Path

from .places import add_images
from .tag_options import add_names, add_tag_options, tag_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_images(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    add_names(parser, required=False)
    parser.add_argument(
        "--config",
        metavar="NAME_OR_FILE",
        help="the recipe, such as default, accurate, selfpaced or disc",
    )
    parser.add_argument(
        "--from",
        dest="from_run",
        type=Path,
        metavar="RUN",
        help="add to this run: its recipe, classes, images, tags, boxes and --val are kept",
    )
    parser.add_argument(
        "--model", type=int, metavar="N", help="with --from: this model instead of the current one"
    )
    parser.add_argument(
        "--from-images", type=Path, metavar="DIR", help="with --from: where its images have moved"
    )
    parser.add_argument(
        "--only-new", action="store_true", help="with --from: leave out its images not in IMAGES"
    )
    parser.add_argument("--val", type=Path, metavar="IMAGES", help="images to score the run on")
    parser.add_argument(
        "--val-boxes", type=Path, metavar="PATH", help="their true boxes; else tags"
    )
    add_tag_options(parser)
    parser.epilog = "Any config key can follow as KEY VALUE, for example SPDL.ITERATIONS 2."


def run(args: argparse.Namespace) -> None:
    from detectron2.utils import comm

    from ..api.train import train, training_config
    from ..engine.launch import launch
    from ..runs.extents import what_to_box
    from ..runs.run import open_model

    def train_and_say() -> None:
        train(
            args.images,
            args.out,
            tags=args.tags,
            boxes=args.boxes,
            untagged=args.untagged,
            names=args.names,
            tag_model=args.tag_model,
            from_run=args.from_run,
            model=args.model,
            from_images=args.from_images,
            only_new=args.only_new,
            val=args.val,
            val_boxes=args.val_boxes,
            config=args.config,
            settings=args.settings,
            **tag_keywords(args),
        )
        if comm.is_main_process():
            if advice := what_to_box(open_model(args.out)):
                print(advice)
            print(f"Next: spdl report, review, label, predict or export, with the run {args.out}.")

    device = training_config(args.out, args.config, args.settings, None).MODEL.DEVICE
    launch(train_and_say, cuda=device.startswith("cuda"))
