"""Training on a folder of tagged images."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.utils import comm

from ..config_files import Settings, apply_settings, chosen_keys, load_config
from ..engine.continuing import continuing_config, usable_held_out
from ..engine.datasets import OWN_IMAGES, RunData
from ..engine.trainer import SelfPacedTrainer
from ..engine.validation import validate
from ..errors import SpdlError
from ..evaluation.trained_on import images_to_score, were_trained_on
from ..readers.class_names import ClassNames, GivenNames, read_class_names
from ..readers.folder import Places, TaggedFolder, read_tagged_folder
from ..readers.formats.options import TagOptions
from ..readers.ground_truth import read_boxed_folder, scored_digests
from ..readers.names import class_key, quoted
from ..runs.corrections import former_names
from ..runs.folder import ModelFolder
from ..runs.frames import frames_folder
from ..runs.images import HeldOut
from ..runs.inheriting import Inheritance, joined_held_out
from ..runs.restating import statement_of
from ..runs.resuming import as_the_run_read_them
from ..runs.run import open_model
from ..structures.records import TaggedSet
from ..tagging.encoder import Encoder
from ..tagging.tagger import Tagged, tag_from_names
from ..utils.cache import Cache
from ..utils.passes import on_main_rank
from .answers import answer_validation, read_validation
from .check import describe
from .tag import with_model_tags

Place = str | os.PathLike[str]


def _say(*lines: str) -> None:
    if lines and comm.is_main_process():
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


def _with_statements(folder: TaggedFolder) -> TaggedSet:
    """Its training set, in which a boxed image also keeps the tags that its boxes overruled."""
    images = folder.training_set()
    ids = {class_key(name): number for number, name in enumerate(images.classes)}
    for index, record in enumerate(images.records):
        if record.verified is not None:
            keys = {class_key(label.name) for label in folder.labels.images.get(record.name, ())}
            stated = statement_of(record, [ids[key] for key in keys & ids.keys()])
            images.records[index] = replace(record, stated=stated)
    return images


def _tagged(cfg: CfgNode, images: TaggedSet, names: ClassNames, model: Place | None) -> Tagged:
    encoder = Encoder(model, cfg.MODEL.DEVICE, Cache(cfg.SPDL.CACHE_LIMIT_GB))
    tagged = tag_from_names(images, names, encoder, cfg.SPDL.WHITE_LEVEL)
    if not any(tagged.images.tags):
        raise SpdlError(
            f"The model is sure of {quoted(names.descriptions)} in no image. Give each a "
            "description in a file for --names, as NAME: DESCRIPTION, or tag a few images."
        )
    return tagged


def _notes_on_scoring(held_out: HeldOut, images: TaggedSet, val: Place) -> Iterator[str]:
    count = len(images_to_score(held_out.records, held_out.ground_truth, images.records))
    yield f"The run is scored on {count} images of {val}."
    seen = compress(held_out.records, were_trained_on(held_out.records, images.records))
    if (names := [record.name for record in seen]) and count < len(held_out.records):
        yield f"Left out: {len(names)} that are training images too: {quoted(names)}."
    elif names:
        yield f"Warning: {len(names)} of them are training images too, so scores will be too high."


def _scored_digests(val: Place | None, boxes: Place | None, origin: ModelFolder | None) -> set[str]:
    given = scored_digests(Path(val), Path(boxes) if boxes else None) if val else set()
    earlier = origin.held_out() if origin else None
    return given | {record.digest for record in (earlier.records if earlier else ())}


def _held_out(
    val: Place | None, val_boxes: Place | None, images: TaggedSet, origin: ModelFolder | None
) -> HeldOut | None:
    """The images of `--val`, and those that `origin` was scored on."""
    given = None
    if val and val_boxes:
        former = former_names(origin) if origin else None
        folder = read_boxed_folder(Path(val), Path(val_boxes), images.classes, former)
        given = HeldOut(folder.records, folder.ground_truth)
        _say(*folder.notes, *_notes_on_scoring(given, images, val))
    if not (origin and (earlier := usable_held_out(origin))):
        return given
    joined = joined_held_out(given, earlier, images.records)
    if joined and (kept := len(joined.records) - len(given.records if given else ())):
        _say(f"The run is scored on {kept} validation images of {origin.first.path}.")
    return joined


def train(
    images: Place,
    out: Place,
    *,
    tags: Places = None,
    boxes: Places = None,
    untagged: Places = None,
    names: GivenNames = None,
    tag_model: Place | None = None,
    from_run: Place | None = None,
    model: int | None = None,
    from_images: Place | None = None,
    only_new: bool = False,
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
        names, tag_model: as for `tag`. A model tags these classes wherever no person has.
        from_run: a finished run to start from. Its classes, images, tags, boxes, corrections
            and validation images are kept, and the new ones are added to them.
        model: the number of one of `from_run`'s models. By default its current one.
        from_images: the folder that holds `from_run`'s images now, if they have moved.
        only_new: True leaves out those of `from_run`'s images that are not in `images`.
        val, val_boxes: held-out images and their true boxes, on which every stage is scored.
            Without boxes, the final detector's answers are scored against the images' tags.
        config: a shipped config's name or a file; by default `from_run`'s, or else "default".
        settings: config keys and their values, as a dict or as KEY, VALUE, KEY, VALUE, ...
        tag_options: how to read the tags, named like the flags of `spdl check`.

    Returns:
        The content of the run's results.json.
    """
    origin = open_model(from_run, model) if from_run else None
    cfg = training_config(out, config, settings, origin)
    validate(cfg)
    if val is None and val_boxes is not None:
        raise SpdlError("--val-boxes needs --val, the folder of the images that they belong to.")
    if not origin and (model is not None or from_images or only_new):
        raise SpdlError("--model, --from-images and --only-new go with --from.")
    if tag_model and names is None:
        raise SpdlError("--tag-model goes with --names.")

    options, run = TagOptions(**tag_options), ModelFolder(cfg.OUTPUT_DIR)
    named = read_class_names(names, options)
    earlier = Inheritance.of(origin, Path(from_images) if from_images else None) if origin else None
    known = earlier.known.classes if earlier else ()
    with frames_folder(run) as frames:
        folder = read_tagged_folder(
            Path(images),
            tags,
            options,
            boxes=boxes,
            untagged=untagged,
            known_classes=known,
            val=val,
            scored=_scored_digests(val, val_boxes, origin) if untagged else (),
            frames=frames,
            names=named,
        )
        if not named:
            _say(describe(folder))
        training_set = _with_statements(folder)
        if earlier:
            training_set, notes = earlier.added_to(
                training_set, incomplete=options.incomplete, only_new=only_new
            )
            _say(*notes)
        if named:  # Only now, so that an earlier run's tags win and calibrate too.
            tagged = on_main_rank(lambda: _tagged(cfg, training_set, named, tag_model))
            training_set = tagged.images
            _say(describe(with_model_tags(folder, tagged)))
        training_set = as_the_run_read_them(run, training_set)
        chosen = chosen_keys(os.fspath(config) if config else None, settings)
        held_out = _held_out(val, val_boxes, training_set, origin)
        if held_out and "SPDL.SCORE_EVERY_STAGE" not in chosen:
            cfg.SPDL.SCORE_EVERY_STAGE = True
        data = RunData.of_own_images(cfg, training_set, held_out)
        test = None
        if val and not val_boxes:  # Read now, so that a fault in it shows before the training.
            former = former_names(origin) if origin else {}
            test = read_validation(Path(val), tags, options, training_set.classes, former)
            _say(*test.remarks["notes"])
        results = SelfPacedTrainer(cfg, data, chosen).train()
    if test and comm.is_main_process():
        _say(answer_validation(test, run, cfg.MODEL.DEVICE))
    return results
