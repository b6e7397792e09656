"""The flags that say where the tags are, for `check` and `train`."""

import argparse
from pathlib import Path


def add_tag_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tags",
        type=Path,
        metavar="FILE",
        help="a table (CSV, TSV, JSON Lines), CVAT's XML, COCO's JSON, or a folder of VOC or YOLO "
        "files; by default the labels beside the images, or else the names of their folders",
    )
    parser.add_argument("--image-column", metavar="NAME", help="the table's column of images")
    parser.add_argument("--tag-column", metavar="NAME", help="the table's column of tags")
    parser.add_argument(
        "--tag-separator",
        metavar="MARK",
        help="what separates a cell's tags: a mark, space or none",
    )
