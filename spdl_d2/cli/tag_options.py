"""The flags that say where the tags and boxes are and how to read them, for `check` and `train`."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..readers.formats.options import FRAMES_PER_CLIP, UNCERTAIN_CHOICES, TagOptions


class _OneOrSeveral(argparse.Action):
    """A flag that is given once stores its value, and one that is repeated stores a list."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: Any = None) -> None:
        if earlier := getattr(namespace, self.dest):
            value = [*earlier, value] if isinstance(earlier, list) else [earlier, value]
        setattr(namespace, self.dest, value)


def add_names(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument(
        "--names",
        required=required,
        metavar="A,B",
        help="let a model tag these classes wherever no person has; or a file with NAME or "
        "NAME: DESCRIPTION on each line",
    )
    parser.add_argument(
        "--tag-model", metavar="NAME_OR_DIR", help="another SigLIP model, on the hub or in a folder"
    )


def _add_training_options(group: Any) -> None:
    group.add_argument(
        "--boxes",
        action=_OneOrSeveral,
        type=Path,
        metavar="PATH",
        help="all the boxes of some images, to train on: a file or folder in any of those "
        "formats, a folder of masks, or a run's corrections.json; may be repeated",
    )
    group.add_argument(
        "--untagged",
        action=_OneOrSeveral,
        type=Path,
        metavar="DIR",
        help="also learn from these images, of which nothing is known",
    )
    group.add_argument(
        "--accept-predictions",
        action="store_true",
        help="take a model's boxes in --boxes as if a person had checked them",
    )


def add_tag_options(parser: argparse.ArgumentParser, for_training: bool = True) -> None:
    group = parser.add_argument_group("tags and boxes")
    group.add_argument(
        "--tags",
        action=_OneOrSeveral,
        type=Path,
        metavar="PATH",
        help="a table (CSV, TSV, Excel, JSON), or the labels of COCO, VOC, YOLO, CVAT, Label "
        "Studio, LabelMe, VIA, Create ML, MegaDetector, SpeciesNet, Camtrap DP or Zooniverse; by "
        "default the labels that lie with the images, or else the names of their folders; may be "
        "repeated",
    )
    if for_training:
        _add_training_options(group)
    group.add_argument(
        "--incomplete",
        action="store_true",
        help="a missing tag or a blank cell means unknown, and not absent",
    )
    group.add_argument(
        "--keywords", action="store_true", help="take the tags from XMP and IPTC keywords"
    )
    group.add_argument(
        "--split", metavar="NAME", help="of a download or a table, or all (default: train)"
    )
    group.add_argument(
        "--keep-tags", metavar="A,B", help="words such as 'empty' that are classes here"
    )
    group.add_argument(
        "--negative-tags",
        metavar="A,B",
        help="tags or folders that mean that nothing is there, as 'empty' and 'good' do",
    )
    group.add_argument(
        "--frames-per-clip",
        type=int,
        default=FRAMES_PER_CLIP,
        metavar="N",
        help="the most frames to take from a video (default: %(default)s)",
    )
    table = parser.add_argument_group("tables")
    table.add_argument("--image-column", metavar="NAME", help="the column of images")
    table.add_argument("--folder-column", metavar="NAME", help="the column of their folders")
    table.add_argument("--tag-column", metavar="A,B", help="the column or columns of tags")
    table.add_argument("--class-columns", metavar="A,B", help="columns that are one class each")
    table.add_argument(
        "--group-column",
        metavar="A,B",
        help="the column of bursts or events; a tag then says that some of their frames show it",
    )
    table.add_argument("--ignore-columns", metavar="A,B", help="columns to pass over")
    table.add_argument(
        "--tag-separator", metavar="MARK", help="between a cell's tags: a mark, space or none"
    )
    table.add_argument(
        "--uncertain",
        choices=UNCERTAIN_CHOICES,
        help="what -1, ? or 0.5 means (default: unknown); skip leaves the image out",
    )


def tag_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """The flags as keywords of `TagOptions`. That leaves out --tags, --boxes and --untagged."""
    return {x.name: getattr(args, x.name) for x in fields(TagOptions) if x.name in args}
