#!/usr/bin/env python
"""Run protocols from one shared W0 over several seeds, and write the paper's Table 8.

If it is interrupted, the same command continues it.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from matplotlib.figure import Figure
from tabulate import tabulate

from spdl_d2 import SelfPacedTrainer
from spdl_d2.config_files import load_config
from spdl_d2.engine.validation import validate
from spdl_d2.utils.command import as_command
from spdl_d2.utils.files import write_text

PROTOCOLS = "sp mil curriculum sp_all_cls sp_rnd_cls no_reg_train no_reg_train_test sp_siml sp_miml"
# The paper's Table 8: mAP at W0 to W4, with AlexNet on the whole of VOC 2007.
PAPERS_MAP = {
    "sp": (31.9, 35.3, 37.6, 37.8, 38.1),
    "mil": (31.9, 33.6, 32.1, 32.2, 30.8),
    "curriculum": (31.9, 31.3, 33.8, 31.6, 31.3),
}
MEASURES = ("mAP", "CorLoc", "precision", "mined_share", "selected_images")
Runs = dict[str, list[list[dict[str, Any]]]]  # By protocol, each seed's stages.


def config_of(base: str | None, name: str, settings: Sequence[Any]) -> CfgNode:
    """The config `base` with the protocol `name`, or without a base, the config `name`."""
    if base:
        return load_config(base, [*settings, "SPDL.PROTOCOL", name])
    return load_config(name if name.endswith(".yaml") else f"ablations/{name}", settings)


def train(base: str | None, name: str, settings: Sequence[Any], out: Path) -> list[dict[str, Any]]:
    cfg = config_of(base, name, [*settings, "OUTPUT_DIR", str(out)])
    return SelfPacedTrainer(cfg).train()["stages"]


def measure(seeds: list[list[dict[str, Any]]], key: str) -> np.ndarray:
    """(seeds, stages), with NaN where there was nothing to score against."""
    return np.array([[stage.get(key) for stage in stages] for stages in seeds], float)


def table(runs: Runs, key: str) -> str:
    def cell(values: np.ndarray) -> str:
        if np.isnan(values).all():
            return "-"
        return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")

    rows = [[name, *map(cell, measure(seeds, key).T)] for name, seeds in runs.items()]
    stages = [f"W{index}" for index in range(max(map(len, rows)) - 1)]
    if key == "mAP":
        papers = {name: PAPERS_MAP[name][: len(stages)] for name in runs if name in PAPERS_MAP}
        rows += [[f"the paper's {name}", *map(str, values)] for name, values in papers.items()]
    return tabulate(rows, [key, *stages], "github", disable_numparse=True)


def class_table(name: str, stages: Sequence[dict[str, Any]]) -> str:
    """For one run, each class's selected images and its AP, which shows what a round forgets."""
    counts = [stage.get("selected_by_class", {}) for stage in stages]
    rows = [
        [label]
        + [
            f"{count.get(label, 0)}"
            + (f" ({stage['AP'][label]:.1f})" if label in stage["AP"] else "")
            for count, stage in zip(counts, stages, strict=True)
        ]
        for label in sorted(set().union(*counts))
    ]
    headers = [f"{name}, seed 0: images (AP)", *(stage["name"] for stage in stages)]
    return tabulate(rows, headers, "github", disable_numparse=True)


def plot(runs: Runs, path: Path) -> None:
    figure = Figure(layout="constrained")
    axes = figure.subplots(subplot_kw={"ylabel": "mAP"})
    for name, seeds in runs.items():
        values, stages = measure(seeds, "mAP"), [stage["name"] for stage in seeds[0]]
        spread = values.std(0, ddof=1) if len(values) > 1 else None
        axes.errorbar(stages, values.mean(0), spread, marker="o", capsize=3, label=name)
    figure.legend(loc="outside right upper")
    figure.savefig(path)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--protocols",
        help="names in configs/ablations, or .yaml files, with commas between; by default "
        "all of the paper's, or with --config, sp, mil and curriculum",
    )
    parser.add_argument("--config", help="run this one config, with each name as its SPDL.PROTOCOL")
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    parser.add_argument("--w0", type=Path, metavar="RUN", help="share this run's W0")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("settings", nargs=argparse.REMAINDER, metavar="KEY VALUE")
    args = parser.parse_args(argv)
    if args.seeds < 1:
        parser.error("--seeds must be 1 or more")
    usual = list(PAPERS_MAP) if args.config else PROTOCOLS.split()
    names = args.protocols.split(",") if args.protocols else usual
    start = args.w0 or args.out / "W0"
    with as_command():
        for name in names:  # A wrong name is refused now, and not after hours of Init.
            validate(config_of(args.config, name, args.settings))
        if not args.w0:
            only_init = [*args.settings, "SPDL.ITERATIONS", 0, "SPDL.EXTRA_ITERATIONS", 0]
            only_init += ["DATASETS.TEST", ()]  # Each protocol's run scores W0 itself.
            train(args.config, names[0], only_init, start)
        shared = [*args.settings, "SPDL.INIT.FROM_RUN", str(start), "SPDL.INIT.RETRAIN", False]
        runs = {
            Path(name).stem: [
                train(
                    args.config,
                    name,
                    [*shared, "SEED", seed],
                    args.out / Path(name).stem / f"seed{seed}",
                )
                for seed in range(args.seeds)
            ]
            for name in names
        }
        tables = "\n\n".join(table(runs, key) for key in MEASURES)
        by_class = "\n\n".join(class_table(name, seeds[0]) for name, seeds in runs.items())
        text = f"Seeds: {args.seeds}; mean ± deviation.\n\n{tables}\n\n{by_class}\n"
        write_text(args.out / "table.md", text)
        plot(runs, args.out / "plot.png")
        print(tables)


if __name__ == "__main__":
    main()
