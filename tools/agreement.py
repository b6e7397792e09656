#!/usr/bin/env python
"""Whether the samples' agreement predicts a correct box, in a DISC run on a set with true boxes."""

import argparse

import numpy as np
from scipy.stats import mannwhitneyu
from tabulate import tabulate

from spdl_d2 import ScoredBoxes, SpdlError
from spdl_d2.datasets.registered import load_ground_truth, load_tagged_set
from spdl_d2.evaluation.metrics import is_correct
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.utils.command import as_command


def predictive_power(values: np.ndarray, correct: np.ndarray) -> list[float]:
    """The per cent correct in each quarter by `values`, lowest first, and the ROC curve's area."""
    quarters = np.array_split(correct[np.argsort(values, kind="stable")], 4)
    wins = mannwhitneyu(values[correct], values[~correct]).statistic
    return [*(100 * part.mean() for part in quarters), wins / correct.sum() / (~correct).sum()]


def measure(run: ModelFolder) -> str:
    run.require_finished()
    cfg, labels = run.config(), run.labels()
    boxes = ScoredBoxes.join(labels)
    if "agreement" not in boxes.extras:
        raise SpdlError(f"{run.path} is not a DISC run, so its boxes have no agreement.")
    images = load_tagged_set(cfg.DATASETS.TRAIN, cfg.SPDL.TRAIN_SUBSET)
    if images.digest() not in run.inputs().values():
        raise SpdlError(f"{cfg.DATASETS.TRAIN} has changed since {run.path} was trained on it.")
    truths = load_ground_truth(cfg.DATASETS.TRAIN, images.records, images.classes)
    correct = np.concatenate([is_correct(*pair) for pair in zip(labels, truths, strict=True)])
    if correct.all() or not correct.any():
        raise SpdlError(f"The boxes of {run.path} are all right or all wrong: nothing to predict.")
    ranks = {"agreement": boxes.agreement, "score": boxes.scores}
    rows = [[name, *predictive_power(values, correct)] for name, values in ranks.items()]
    headers = [f"{len(boxes)} boxes by", "lowest quarter", "second", "third", "highest", "ROC area"]
    return tabulate(rows, headers, "github", floatfmt=[".1f"] * 5 + [".2f"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=ModelFolder, metavar="RUN", help="from tools/train_net.py")
    with as_command():
        print(measure(parser.parse_args().run))
