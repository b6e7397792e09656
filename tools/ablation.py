#!/usr/bin/env python
"""Run protocols from one shared W0 over several seeds, and write the paper's Table 8."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

from spdl_d2 import SelfPacedTrainer
from spdl_d2.config_files import load_config
from spdl_d2.utils.command import as_command
from spdl_d2.utils.files import write_text

PROTOCOLS = "sp mil curriculum sp_all_cls sp_rnd_cls no_reg_train no_reg_train_test sp_siml sp_miml"
Runs = dict[str, list[list[dict[str, Any]]]]  # By protocol, each seed's stages.


def train(name: str, settings: Sequence[Any], out: Path) -> list[dict[str, Any]]:
    config = name if name.endswith(".yaml") else f"ablations/{name}"
    cfg = load_config(config, [*settings, "OUTPUT_DIR", str(out)])
    return SelfPacedTrainer(cfg).train()["stages"]


def measure(seeds: list[list[dict[str, Any]]], key: str) -> np.ndarray:
    """(seeds, stages), with NaN where there was nothing to score against."""
    return np.array([[stage[key] for stage in stages] for stages in seeds], float)


def table(runs: Runs, key: str) -> str:
    def cell(values: np.ndarray) -> str:
        return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")

    rows = [[name, *map(cell, measure(seeds, key).T)] for name, seeds in runs.items()]
    stages = [f"W{index}" for index in range(max(map(len, rows)) - 1)]
    return tabulate(rows, [key, *stages], "github", disable_numparse=True)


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
        default=PROTOCOLS.replace(" ", ","),
        help="names in configs/ablations, or .yaml files, with commas between",
    )
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    parser.add_argument("--w0", type=Path, metavar="RUN", help="share this run's W0")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("settings", nargs=argparse.REMAINDER, metavar="KEY VALUE")
    args = parser.parse_args(argv)
    if args.seeds < 1:
        parser.error("--seeds must be 1 or more")
    names, start = args.protocols.split(","), args.w0 or args.out / "W0"
    with as_command():
        if not args.w0:
            train(
                names[0], [*args.settings, "SPDL.ITERATIONS", 0, "SPDL.EXTRA_ITERATIONS", 0], start
            )
        shared = [*args.settings, "SPDL.INIT.FROM_RUN", str(start), "SPDL.INIT.RETRAIN", False]
        runs = {
            Path(name).stem: [
                train(name, [*shared, "SEED", seed], args.out / Path(name).stem / f"seed{seed}")
                for seed in range(args.seeds)
            ]
            for name in names
        }
        tables = "\n\n".join(table(runs, key) for key in ("mAP", "CorLoc", "precision"))
        write_text(args.out / "table.md", f"Seeds: {args.seeds}; mean ± deviation.\n\n{tables}\n")
        plot(runs, args.out / "plot.png")
        print(tables)


if __name__ == "__main__":
    main()
