"""Training on a folder of tagged images."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.utils import comm

from ..config_files import apply_settings, load_config
from ..engine.continuing import continuing_config, match_images
from ..engine.datasets import OWN_IMAGES, RunData
from ..engine.retraining import Progress, continue_into, usable_images
from ..engine.trainer import SelfPacedTrainer
from ..engine.validation import validate
from ..errors import SpdlError
from ..readers.folder import Places, TaggedFolder, read_tagged_folder
from ..readers.formats.options import TagOptions
from ..readers.ground_truth import read_boxed_folder
from ..readers.names import class_key
from ..runs.corrections import read_corrections, with_boxes
from ..runs.folder import ModelFolder
from ..runs.images import HeldOut
from ..runs.resuming import begun_by
from ..runs.run import open_model
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord, TaggedSet
from .check import describe

Place = str | os.PathLike[str]
Settings = Mapping[str, Any] | Sequence[Any]


def _say(*lines: str) -> None:
    if comm.is_main_process():
        print(*lines, sep="\n", flush=True)


def _default_recipe(settings: Settings) -> str:
    """The default, unless the settings ask for what only the Fast R-CNN of "selfpaced" can do."""
    default, asked = load_config("default"), load_config("default")
    apply_settings(asked, settings)
    runs = [ModelFolder(asked.SPDL.INIT.FROM_RUN)] if asked.SPDL.INIT.FROM_RUN else []
    runs += [ModelFolder(Path(asked.MODEL.WEIGHTS).parent)] if asked.MODEL.WEIGHTS else []
    models = [asked.MODEL, *(run.config().MODEL for run in runs if run.is_begun())]
    needs_fast_rcnn = asked.DATASETS.PROPOSAL_FILES_TRAIN or any(
        model.META_ARCHITECTURE != default.MODEL.META_ARCHITECTURE
        or model.ROI_HEADS.NAME != default.MODEL.ROI_HEADS.NAME
        or len(model.ROI_HEADS.IN_FEATURES) > 1
        for model in models
    )
    return "selfpaced" if needs_fast_rcnn else "default"


def training_config(
    out: Place, config: Place | None, settings: Settings, origin: ModelFolder | None
) -> CfgNode:
    """The config for a user's own images: the one named, else `origin`'s, else the default."""
    if origin and Path(out).resolve() in (origin.path.resolve(), origin.first.path.resolve()):
        raise SpdlError(f"--out is {out}, the run to start from. Give the new run a folder.")
    cfg = None
    if config or not origin:
        cfg = load_config(os.fspath(config or _default_recipe(settings)), own_images=True)
    if origin:
        cfg = continuing_config(origin, cfg)
    assert cfg is not None
    cfg.DATASETS.TRAIN = (OWN_IMAGES,)
    cfg.DATASETS.TEST = cfg.DATASETS.PROPOSAL_FILES_TEST = ()
    apply_settings(cfg, settings)
    cfg.OUTPUT_DIR = os.fspath(out)
    return cfg


def _inherit_boxes(origin: ModelFolder, records: Sequence[ImageRecord]) -> list[ImageRecord]:
    """The records with the boxes that `origin` was given or corrected with, unless given anew."""
    earlier, corrections = origin.records(), read_corrections(origin)
    known = {i: corrections.get(x.name, x.verified) for i, x in enumerate(earlier)}
    records, found_again, retagged = list(records), set(), []
    for index, place in match_images(earlier, records).items():
        found_again.add(place)
        record, boxes = records[index], known[place]
        if boxes is not None and record.verified is None:
            records[index] = with_boxes(record, boxes)
            if set(record.tags) - set(earlier[place].tags) - set(records[index].tags):
                retagged.append(record.name)
    boxed = [place for place, boxes in known.items() if boxes is not None]
    if kept := len(found_again.intersection(boxed)):
        _say(f"{kept} images keep their boxes and corrections from {origin.path}.")
    if lost := [earlier[place].name for place in boxed if place not in found_again]:
        _say(
            f"Warning: {len(lost)} boxed images of that run are gone or changed, such as {lost[0]}."
        )
    if retagged:
        _say(
            f"Warning: {len(retagged)} of them, such as {retagged[0]}, have a new tag but no box "
            "for it. Their boxes count; give new ones with --boxes."
        )
    return records


def _as_first_release_read_it(folder: TaggedFolder) -> TaggedFolder:
    """Release 0.1 sorted the classes that have images, and knew no others."""
    names = sorted((name for name, count in folder.class_counts().items() if count), key=class_key)
    ids = {folder.classes.index(name): new_id for new_id, name in enumerate(names)}
    records = [replace(x, tags=sorted(ids[tag] for tag in x.tags)) for x in folder.records]
    return replace(folder, classes=names, records=records)


def _read_folder(
    read: Callable[[TagOptions], TaggedFolder], options: TagOptions, out: ModelFolder
) -> TaggedFolder:
    """The folder, read in the way that resumes the run in `out`, if there is one."""
    if begun_by(out) != "0.1.0":
        return read(options)
    folder = _as_first_release_read_it(read(options))
    if options.split or folder.training_set().digest() in out.inputs().values():
        return folder
    return _as_first_release_read_it(read(replace(options, split="all")))  # It knew no splits.


def train(
    images: Place,
    out: Place,
    *,
    tags: Places = None,
    boxes: Places = None,
    untagged: Places = None,
    from_run: Place | None = None,
    model: int | None = None,
    val: Place | None = None,
    val_boxes: Place | None = None,
    config: Place | None = None,
    settings: Settings = (),
    **tag_options: Any,
) -> dict[str, Any]:
    """Train a detector on a folder of tagged images. The same call again resumes it.

    Args:
        images: the folder.
        out: the run's folder.
        tags: files or folders of tags; by default those that lie with the images.
        boxes: verified boxes for some of the images. Without this or `from_run`, none is used.
        untagged: folders of further images, of which nothing is known.
        from_run: a finished run to start from, with its class ids, boxes and corrections.
        model: the number of one of `from_run`'s models. By default its current one.
        val, val_boxes: held-out images and their true boxes, on which every stage is scored.
        config: a shipped config's name or a file; by default `from_run`'s, or else "default".
        settings: config keys and their values, as a dict or as KEY, VALUE, KEY, VALUE, ...
        tag_options: how to read the tags, named like the flags of `spdl check`.

    Returns:
        The content of the run's results.json.
    """
    origin = open_model(from_run, model) if from_run else None
    cfg = training_config(out, config, settings, origin)
    validate(cfg)
    if (val is None) != (val_boxes is None):
        raise SpdlError("--val and --val-boxes go together: held-out images, and their boxes.")

    known = origin.classes() if origin else ()
    read = partial(
        read_tagged_folder, Path(images), tags, boxes=boxes, untagged=untagged, known_classes=known
    )
    folder = _read_folder(read, TagOptions(**tag_options), ModelFolder(cfg.OUTPUT_DIR))
    _say(describe(folder))
    training_set = folder.training_set()
    if origin:
        training_set.records = _inherit_boxes(origin, training_set.records)
    if not (val and val_boxes):
        return SelfPacedTrainer(cfg, RunData(cfg, training_set)).train()

    held_out = read_boxed_folder(Path(val), Path(val_boxes), training_set.classes)
    trained_on = {record.digest for record in training_set.records}
    _say(*held_out.notes, f"Every stage is scored on {len(held_out.records)} images of {val}.")
    if shared := sum(record.digest in trained_on for record in held_out.records):
        _say(f"Warning: {shared} of them are training images too, so the scores will be too high.")
    cfg.SPDL.SCORE_EVERY_STAGE = True
    data = RunData.of_own_images(
        cfg, training_set, HeldOut(held_out.records, held_out.ground_truth)
    )
    return SelfPacedTrainer(cfg, data).train()


def retrain(
    run: Place,
    out: Place,
    verified: Mapping[str, ScoredBoxes],
    progress: Progress | None = None,
    images: Path | None = None,
) -> None:
    """Continue model 0 of `run` in `out`, with more `verified` boxes by image name."""
    origin = ModelFolder(os.fspath(run))
    records = [
        with_boxes(x, verified[x.name]) if x.name in verified else x for x in origin.records(images)
    ]
    usable, _ = usable_images(TaggedSet(origin.classes(), records))
    continue_into(origin, Path(out), usable, progress=progress)
