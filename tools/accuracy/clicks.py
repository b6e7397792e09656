"""Click once on each true box of a set, and count those that the review page then reaches.

A box is reached if a proposal within two steps of the first fits it by IoU 0.7. The clicks scatter
around the boxes' middles, and an image's earlier objects count as boxed, as they would be by then.
"""

import argparse
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tabulate import tabulate

from spdl_d2.readers.ground_truth import GroundTruth, read_boxed_folder
from spdl_d2.review.choices import NEAR_STEPS, Choices
from spdl_d2.review.proposing import Proposer
from spdl_d2.runs.run import Run
from spdl_d2.structures.boxes import iou_xyxy

_REACHED_IOU, _FOUND_IOU = 0.7, 0.5
_SCATTER, _MOST_SCATTER = 0.1, 0.4  # The clicks' standard deviation and limit, in a box's sides.


def reaches(choices: Choices, box: np.ndarray, steps: int) -> bool:
    near = choices.boxes[max(choices.start - steps, 0) : choices.start + steps + 1]
    return bool((iou_xyxy(np.reshape(near, (-1, 4)), box[None]) >= _REACHED_IOU).any())


def clicks(proposer: Proposer, index: int, truth: GroundTruth, sam: bool) -> Iterator[list[bool]]:
    """For each object, whether it is reached at once, and within the steps."""
    random = np.random.default_rng(index)
    for row, (box, label) in enumerate(zip(truth.boxes, truth.classes, strict=True)):
        offset = random.normal(0, _SCATTER, 2).clip(-_MOST_SCATTER, _MOST_SCATTER)
        point = box[:2] + (0.5 + offset) * (box[2:] - box[:2])
        examples = truth.boxes[:row][truth.classes[:row] == label]
        choices = proposer.at(index, point, examples, with_sam=sam)
        yield [reaches(choices, box, steps) for steps in (0, NEAR_STEPS)]


def others(proposer: Proposer, index: int, truth: GroundTruth) -> Iterator[list[int]]:
    """For each class's first box: how many others are found, are there, and are proposed."""
    for label in np.unique(truth.classes):
        example, rest = np.split(truth.boxes[truth.classes == label], [1])
        lists, start = proposer.alike(index, example[0], example)
        found = iou_xyxy(rest, lists[start]).max(axis=1, initial=0) >= _FOUND_IOU
        yield [int(found.sum()), len(rest), len(lists[start])]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("run", type=Path, help="a run from the set's tags")
    add("data", type=Path, help="the set's folder, as tools.accuracy.sets wrote it")
    add("--split", choices=("val", "test"), default="val", help="keep test for published figures")
    add("--images", type=int, help="use only so many of the images with boxes, drawn at random")
    add("--sam", action="store_true", help="also count with SAM")
    args = parser.parse_args(argv)
    run = Run(args.run)
    folder, boxes = args.data / args.split, args.data / f"{args.split}.json"
    boxed = read_boxed_folder(folder, boxes, run.current().classes())
    proposer = Proposer(run, boxed.records.__getitem__, threading.Lock())
    indices = [index for index, truth in enumerate(boxed.ground_truth) if len(truth.boxes)]
    reached: dict[bool, list[list[bool]]] = {sam: [] for sam in sorted({False, args.sam})}
    alike: list[list[int]] = []
    for index in np.random.default_rng(0).permutation(indices)[: args.images].tolist():
        for sam, rows in reached.items():
            rows += clicks(proposer, index, boxed.ground_truth[index], sam)
        alike += others(proposer, index, boxed.ground_truth[index])
    lines = [[sam, len(rows), *100 * np.mean(rows, axis=0)] for sam, rows in reached.items()]
    print(tabulate(lines, ["SAM", "boxes", "at once, %", "in two steps, %"], "github", ".1f"))
    found, there, proposed = np.sum(alike, axis=0)
    print(f"Of {there} others like a first box, {found} are found by {proposed} proposals.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
