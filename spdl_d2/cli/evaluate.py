"""Score the detector against true boxes, or its answers against tags."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from tabulate import tabulate

from ..readers.names import quoted
from .export_options import add_thresholds
from .places import add_images, add_run, add_small
from .tag_options import add_tag_options, tag_keywords

_COLUMNS = {
    "AP": "AP",
    "AP75": "AP75",
    "COCO_AP": "COCO AP",
    "threshold": "threshold",
    "precision": "precision",
    "recall": "recall",
    "objects": "objects",
    "hits": "found",
    "false_alarms": "false alarms",
    "count_error": "count error",
}
_MATRIX_CLASSES = 20  # With more, the matrix is wider than a terminal.
_SKIPPED_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_images(parser)
    parser.add_argument(
        "--boxes",
        type=Path,
        metavar="PATH",
        help="the true boxes: a file or a folder; without it, the tags are used",
    )
    add_small(parser)
    add_thresholds(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    add_tag_options(parser, for_training=False)


def _say_left_out(result: dict[str, Any], boxes: Path | None) -> None:
    lines = [f"Skipped {x['file']}: {x['reason']}." for x in result["skipped"][:_SKIPPED_SHOWN]]
    if (more := len(result["skipped"]) - _SKIPPED_SHOWN) > 0:
        lines.append(f"Skipped {more} more; --json lists them all.")
    if result["unmentioned"]:
        source = boxes or "the source of the tags"
        lines.append(f"Left out: {result['unmentioned']} images that {source} never mentions.")
    if unknown := result["unknown_classes"]:
        named = ", ".join(f"'{name}' ({count})" for name, count in unknown.items())
        what = "true boxes" if boxes else "tags"
        lines.append(f"Left out: the {what} of classes that the run lacks: {named}.")
    if without := result.get("classes_without_boxes"):
        named = ", ".join(f"'{name}'" for name in without)
        lines.append(f"Left out of mAP, since they have no true boxes here: {named}.")
    if seen := result["trained_on"]:
        lines.append(f"Left out: {len(seen)} images that the run was trained on: {quoted(seen)}.")
    if result["training_images"]:
        lines.append(
            f"Note: the run was trained on {result['training_images']} of these images, so new "
            "images may score lower."
        )
    for line in (*result["notes"], *lines):
        print(line, file=sys.stderr)


def _class_table(classes: dict[str, dict[str, Any]]) -> str:
    rows = [[name, *(scores[key] for key in _COLUMNS)] for name, scores in classes.items()]
    formats = ["", *(".2f" if key in ("threshold", "count_error") else ".1f" for key in _COLUMNS)]
    headers = ["class", *_COLUMNS.values()]
    return tabulate(rows, headers, floatfmt=formats, missingval="-", disable_numparse=[0])


def _matrix_table(names: list[str], matrix: list[list[int]]) -> str:
    if len(names) > _MATRIX_CLASSES:
        return "The confusion matrix is in --json, and the commonest confusions in the report."
    titles = [*(f"{number} {name}" for number, name in enumerate(names, 1)), "no match"]
    headers = ["true \\ detected", *map(str, range(1, len(names) + 1)), "missed"]
    rows = [[title, *row] for title, row in zip(titles, matrix, strict=True)]
    return tabulate(rows, headers, disable_numparse=[0])


def _curve_lines(curve: list[dict[str, Any]]) -> str:
    shown, best = curve[1::2], max(curve, key=lambda point: point["F1"])
    rows = [[key, *(point[key] for point in shown)] for key in ("precision", "recall", "F1")]
    headers = ["threshold", *(f"{point['threshold']:g}" for point in shown)]
    table = tabulate(rows, headers, floatfmt=".1f", missingval="-")
    return f"{table}\nThe best for all classes is {best['threshold']:g}, with F1 {best['F1']:.1f}."


def _print_boxes(result: dict[str, Any], is_default: bool) -> None:
    print(_class_table(result["classes"]), end="\n\n")
    print(_matrix_table(list(result["classes"]), result["confusion_matrix"]), end="\n\n")
    print(_curve_lines(result["F1_curve"]), end="\n\n")
    score = max(figures["threshold"] for figures in result["classes"].values())
    where = "the default thresholds" if is_default else f"score {score:.3g}"
    precision = "-" if result["precision"] is None else f"{result['precision']:.1f}"
    print(
        f"At {where}: precision {precision}, recall {result['recall']:.1f} "
        f"({result['hits']} of {result['objects']} objects, {result['false_alarms']} false alarms)"
    )
    print(f"F1 {result['F1']:.1f}; counts are off by {result['count_error']:.2f} an image")
    print(f"AP75 {result['AP75']:.1f}; COCO AP {result['COCO_AP']:.1f}, over IoU 0.5 to 0.95")
    print(f"mAP {result['mAP']:.1f} at IoU 0.5, on {result['images']} images")


def run(args: argparse.Namespace) -> None:
    from ..api.evaluate import evaluate
    from ..evaluation.answers import answers_text

    result = evaluate(
        args.run,
        args.images,
        args.boxes,
        model=args.model,
        min_score=args.min_score,
        max_false_alarms=args.max_false_alarms,
        small=args.small,
        tags=args.tags,
        **tag_keywords(args),
    )
    _say_left_out(result, args.boxes)
    if args.json:
        print(json.dumps(result, indent=1))
    elif args.boxes:
        _print_boxes(result, args.min_score is None and args.max_false_alarms is None)
    else:
        print(answers_text(result))
