"""What each `spdl` command does and says. The docstrings are the commands' help."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.utils import comm
from tabulate import tabulate

from ..boxes import ScoredBoxes
from ..config_files import load_config
from ..data.folder import (
    Skipped,
    TaggedFolder,
    open_images,
    read_tagged_folder,
)
from ..data.formats.table import TableOptions
from ..data.health import find_warnings
from ..data.records import ImageRecord
from ..engine.launch import launch
from ..engine.predictor import Predictor
from ..engine.trainer import SelfPacedTrainer
from ..errors import SpdlError
from ..utils.passes import map_network

_DATASET = "spdl_folder"
_SKIPPED_SHOWN = 50


def _say_skipped(skipped: Skipped) -> None:
    for item in skipped[:_SKIPPED_SHOWN]:
        print(f"Skipped {item['file']}: {item['reason']}.", file=sys.stderr)
    if len(skipped) > _SKIPPED_SHOWN:
        more = len(skipped) - _SKIPPED_SHOWN
        print(f"Skipped {more} more; `spdl check --json` lists them all.", file=sys.stderr)


def _read_folder(args: Namespace) -> TaggedFolder:
    options = TableOptions(args.image_column, args.tag_column, args.tag_separator or None)
    return read_tagged_folder(args.images, args.tags, options)


def _describe(folder: TaggedFolder) -> None:
    print(*folder.notes, sep="\n")
    print(
        f"Images: {len(folder.records)}, of which {folder.negatives} are negatives (no tags). "
        f"Left out: {folder.unmentioned} never mentioned, {len(folder.skipped)} skipped."
    )
    print(tabulate(folder.class_counts().items(), ("class", "images"), disable_numparse=True))
    _say_skipped(folder.skipped)
    for warning in find_warnings(folder):
        print(f"Warning: {warning}")


def _readable(root: Path, names: Sequence[str]) -> list[ImageRecord]:
    records, skipped = open_images(root, names)
    _say_skipped(skipped)
    if not records:
        raise SpdlError(f"None of the images in {root} can be read.")
    return records


def _detect(predictor: Predictor, records: Sequence[ImageRecord]) -> list[ScoredBoxes]:
    found = map_network(predictor, [x.file_name for x in records], "Detecting", predictor.device)
    return list(map(ScoredBoxes.from_instances, found))


def check(args: Namespace) -> None:
    """Say what was read, and what would hurt training."""
    folder = _read_folder(args)
    if not args.json:
        _describe(folder)
        return
    summary = {
        "images": len(folder.records),
        "classes": folder.class_counts(),
        "skipped": folder.skipped,
        "warnings": find_warnings(folder),
        "negatives": folder.negatives,
        "unmentioned": folder.unmentioned,
        "notes": folder.notes,
    }
    print(json.dumps(summary, indent=1))


def train(args: Namespace) -> None:
    """Train a detector. The same command again continues an interrupted run."""
    own_data = [
        "DATASETS.TRAIN",
        [_DATASET],
        "DATASETS.TEST",
        [],
        "DATASETS.PROPOSAL_FILES_TEST",
        [],
    ]
    cfg = load_config(args.config, [*own_data, *args.settings])
    cfg.OUTPUT_DIR = str(args.out)

    def run() -> None:
        folder = _read_folder(args)
        if comm.is_main_process():
            _describe(folder)
        images = folder.training_set()
        for catalog in (DatasetCatalog, MetadataCatalog):
            catalog.pop(_DATASET, None)
        DatasetCatalog.register(
            _DATASET, lambda: [{"spdl_record": x, "image_id": x.image_id} for x in images.records]
        )
        MetadataCatalog.get(_DATASET).thing_classes = images.classes
        SelfPacedTrainer(cfg).train()
        if comm.is_main_process():
            print(f"Next: spdl report, label or predict, with the run {args.out}.")

    launch(run, cuda=cfg.MODEL.DEVICE.startswith("cuda"))
