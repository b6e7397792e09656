"""Train and score on fifteen sets, from tags and with given boxes, and print one table.

The same command again skips the finished runs, and continues an interrupted one.
"""

import argparse
import multiprocessing
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from spdl_d2.errors import SpdlError
from spdl_d2.utils.files import read_json, value_digest, write_json, write_text

from .runs import BUDGETED, CONTINUED, FIGURES, MODES, Job, run_job, score_detections
from .sets import SETS

# Each figure's key, and its heading.
COLUMNS = {
    "AP50": "AP50",
    "AP75": "AP75",
    "AP": "AP",
    "image_AUROC": "image AUROC",
    "image_F1": "image F1",
    "best_image_F1": "at best",
    "unrelated": "unrelated boxed",
    "unrelated_ungated": "ungated",
    "AP50_ungated": "AP50 ungated",
    "label_precision": "label P",
    "label_recall": "label R",
    "label_F1_75": "label F1 at 0.75",
    "label_CorLoc": "label CorLoc",
    "wrong_found": "wrong tags found",
    "missing_found": "missing tags found",
    "boxed_images": "boxed",
    "wall_seconds": "wall s",
    "cpu_seconds": "CPU s",
    "peak_GB": "peak GB",
}
_WEAK_AP50, _STRONG_AP50 = 30, 70
# By row and set, the figures of each seed and draw.
Results = dict[str, dict[str, list[dict[str, Any]]]]


def recipe_folder(args: argparse.Namespace) -> Path:
    """Runs that must not be taken for each other get folders of their own."""
    parts = [Path(args.config).stem, args.split]
    if args.settings:
        parts.append(value_digest(args.settings)[:8])
    if args.cold:
        parts.append("cold")
    return args.out / "_".join(parts)


def plan(args: argparse.Namespace) -> Iterator[Job]:
    """Every run, each after the one that it continues."""
    for name, seed in product(args.sets, args.seeds):
        from_tags = Job(
            data=args.data / name,
            out=recipe_folder(args) / name,
            mode="tags",
            config=args.config,
            settings=tuple(args.settings),
            split=args.split,
            seed=seed,
            per_class=args.per_class,
            share=args.share,
            cold=args.cold,
        )
        if {"tags", *CONTINUED} & set(args.modes):
            yield from_tags
        for mode in (mode for mode in MODES if mode in args.modes and mode != "tags"):
            drawn = mode in BUDGETED and mode != "hardest"
            for draw in range(args.draws if drawn else 1):
                yield replace(from_tags, mode=mode, draw=draw)


def finish(job: Job) -> dict[str, Any]:
    """The job's figures, from an earlier command if it got so far."""
    if not (job.folder / FIGURES).is_file():
        print(f"Running {job.folder}", file=sys.stderr, flush=True)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
            fresh_process.submit(run_job, job).result()
    return read_json(job.folder / FIGURES)


def mean_of_sets(by_set: dict[str, list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """For each seed and draw, the mean over the sets of the figures that all of them have."""
    return [
        {
            key: np.mean([run[key] for run in runs])
            for key in COLUMNS
            if all(run.get(key) is not None for run in runs)
        }
        for runs in zip(*by_set.values(), strict=False)
    ]


def cell(runs: Sequence[dict[str, Any]], key: str) -> str:
    """The mean, and with several runs their standard deviation."""
    values = [run[key] for run in runs if run.get(key) is not None]
    if not values:
        return ""
    digits = 0 if key in ("boxed_images", "wall_seconds", "cpu_seconds") else 1
    spread = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 and digits else ""
    return f"{np.mean(values):.{digits}f}{spread}"


def table(results: Results) -> str:
    lines = []
    for row, by_set in results.items():
        with_mean = by_set | ({"mean": mean_of_sets(by_set)} if len(by_set) > 1 else {})
        for name, runs in with_mean.items():
            lines.append([row, name, len(runs), *(cell(runs, key) for key in COLUMNS)])
    headers = ["", "set", "runs", *COLUMNS.values()]
    return tabulate(lines, headers, "github", disable_numparse=True)


def warning_rates(results: Results) -> str:
    """How often the report warned of weak classes and of strong ones, in the runs from tags."""
    classes = [
        (ap, name in run["warned"])
        for runs in results.get("tags", {}).values()
        for run in runs
        for name, ap in run["AP50_by_class"].items()
        if ap is not None
    ]
    weak = [warned for ap, warned in classes if ap < _WEAK_AP50]
    strong = [warned for ap, warned in classes if ap > _STRONG_AP50]
    return (
        f"From tags, the report warns of {sum(weak)} of the {len(weak)} classes under "
        f"{_WEAK_AP50} AP50, and of {sum(strong)} of the {len(strong)} over {_STRONG_AP50}."
    )


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="modes:\n" + "\n".join(f"  {mode:14} {text}" for mode, text in MODES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("data", type=Path, help="the folder that tools.accuracy.sets wrote")
    add("--out", type=Path, default=Path("output/accuracy"))
    add("--sets", nargs="+", default=list(SETS), help="folders in DATA; by default all")
    add("--modes", nargs="+", choices=MODES, default=["tags", "all"], metavar="MODE")
    add("--config", default="default")
    add("--settings", nargs="+", default=[], metavar="KEY VALUE")
    add("--split", choices=("val", "test"), default="val", help="keep test for published figures")
    add("--seeds", nargs="+", type=int, default=[0])
    add("--draws", type=int, default=3, help="random choices of the boxed images, for each seed")
    budget = parser.add_mutually_exclusive_group().add_argument
    budget("--per-class", type=int, default=5, help="boxed images for each class")
    budget("--share", type=float, help="the share of the images that are boxed, such as 0.1")
    add("--cold", action="store_true", help="time each run as a user's first, with an empty cache")
    add(
        "--detections",
        type=Path,
        help="train nothing, and score DETECTIONS/SET/annotations.json, as written by "
        "`spdl predict --min-score 0`",
    )
    args = parser.parse_args(argv)
    if args.share is not None and not 0 < args.share <= 1:
        parser.error("--share must be over 0, and 1 at most.")
    if min(args.per_class, args.draws) < 1:
        parser.error("--per-class and --draws must be 1 or more.")
    for name in args.sets:
        if not (args.data / name / "train_tags.csv").is_file():
            parser.error(f"There is no set in {args.data / name}. Run tools.accuracy.sets.")
    return args


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(argv)
    results: Results = defaultdict(lambda: defaultdict(list))
    if args.detections:
        for name in args.sets:
            path = args.detections / name / "annotations.json"
            results["detections"][name] = [score_detections(path, args.data / name, args.split)]
        print(table(results))
        return 0
    failures = 0
    for job in plan(args):
        try:
            results[job.row][job.data.name].append(finish(job))
        except (SpdlError, BrokenProcessPool) as error:  # Hours of other runs may be waiting.
            print(f"{job.folder} failed: {error}", file=sys.stderr)
            failures += 1
    folder = recipe_folder(args)
    recipe = {key: getattr(args, key) for key in ("config", "settings", "split", "seeds", "cold")}
    write_json(folder / "table.json", recipe | {"results": results}, indent=1)
    text = table(results) + (f"\n\n{warning_rates(results)}" if "tags" in results else "")
    write_text(folder / "table.md", text + "\n")
    print(text)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
