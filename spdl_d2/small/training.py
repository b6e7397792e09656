"""From a finished model to its small detector: the config, the steps and the thresholds."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_model

from ..config_files import Settings, apply_settings, flatten, load_config
from ..data.source import ImageSource
from ..engine.remembering import remember_objects
from ..engine.validation import validate_method_keys
from ..errors import SpdlError
from ..evaluation.thresholds import fit_to_unseen, thresholds_from_boxes
from ..inference.detector import Detector
from ..modeling.meta_arch import SpdlDetector
from ..modeling.schedule import build_optimizer, learning_rate_factor, steps_for
from ..runs.folder import ModelFolder
from ..runs.images import changed_names, missing_names
from ..runs.small import SmallFolder, find_small, open_small, training_small
from ..runs.unseen import Unseen, write_unseen
from ..structures.boxes import ScoredBoxes
from ..structures.records import ImageRecord
from ..structures.unseen import choose_unseen
from ..utils.passes import map_network
from ..utils.spool import Spool, SpooledDict
from ..utils.threads import progress, read_ahead
from .lessons import SIDE_UNIT, choose_side, teacher_labels
from .looks import no_looks, teacher_looks
from .scenes import SCENE_SIDE, Scenes

logger = logging.getLogger(__name__)

# Is told the share of the steps that are done. It may raise, to stop the training.
OnStep = Callable[[float], None] | None

_LARGEST_SIDE = 1280  # The head's attention grows with the fourth power of it.
_MOST_SCENES_AN_IMAGE = 3
_MOST_TRIED = 60  # Of its training images, for its thresholds.
_TEACHERS_KEYS = (
    *("SPDL.WHITE_LEVEL", "SPDL.OBJECTS.HANDED", "INPUT.RANDOM_FLIP"),
    "TEST.DETECTIONS_PER_IMAGE",
)


def _asked_config(teacher: ModelFolder, size: int | None, settings: Settings) -> CfgNode:
    cfg, inherited = load_config("Base-Small"), dict(flatten(teacher.config()))
    apply_settings(cfg, {key: inherited[key] for key in _TEACHERS_KEYS})
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(teacher.classes())
    apply_settings(cfg, settings)
    cfg.INPUT.MIN_SIZE_TEST = side = cfg.INPUT.MIN_SIZE_TEST if size is None else size
    if size == 0 or side % SIDE_UNIT or not 0 <= side <= _LARGEST_SIDE:
        raise SpdlError(
            f"--size is {side}; it must be a multiple of {SIDE_UNIT}, up to {_LARGEST_SIDE}."
        )
    validate_method_keys(cfg)
    return cfg


def _training_images(teacher: ModelFolder, images: Path | None) -> list[ImageRecord]:
    if not teacher.has_records():
        raise SpdlError(f"{teacher.path} has no labels, from which a small detector would learn.")
    records = teacher.records(images)
    if lost := missing_names(records) or changed_names(records):
        raise SpdlError(
            f"{len(lost)} of the training images, such as '{lost[0]}', are gone or have changed. "
            "Give the folder of the originals with --images."
        )
    return records


def _train(
    cfg: CfgNode, folder: ModelFolder, scenes: Scenes, steps: int, on_step: OnStep
) -> SpdlDetector:
    torch.manual_seed(cfg.SEED)
    model = build_model(cfg).to(memory_format=torch.channels_last).train()
    optimizer, done = build_optimizer(cfg, model), 0
    rates = [group["lr"] for group in optimizer.param_groups]
    if checkpoint := folder.checkpoint():
        model.restore(checkpoint["model"], folder.path)
        optimizer.load_state_dict(checkpoint["trainer"]["optimizer"])
        done = checkpoint["trainer"]["steps"]
        logger.info(f"Continuing: {done} of {steps} steps are done.")
    batches = progress(read_ahead(scenes, range(done, steps)), "Small detector", steps, done)
    for step, batch in enumerate(batches, done):
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * learning_rate_factor(cfg.SPDL.SOLVER, 0, step, steps)
        loss = torch.stack(list(model(batch).values())).sum()
        if not loss.isfinite():
            raise SpdlError("The small detector's loss is not finite. Lower SOLVER.BASE_LR.")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        batches.set_postfix(loss=f"{loss.item():.2f}", refresh=False)
        if (step + 1) % cfg.SOLVER.CHECKPOINT_PERIOD == 0:
            state = {"optimizer": optimizer.state_dict(), "steps": step + 1}
            folder.save_checkpoint(model.state_dict(), state)
        if on_step:
            on_step((step + 1) / steps)
    return model.eval()


def _write_thresholds(
    folder: SmallFolder,
    detector: Detector,
    records: Sequence[ImageRecord],
    labels: Sequence[ScoredBoxes],
    unseen: list[int],
) -> None:
    """Those at which it finds the teacher's labels best, and tells them from negatives."""

    def detect(indices: Sequence[int]) -> list[ScoredBoxes]:
        files = [records[index].file_name for index in indices]
        found = map_network(detector.detect_file, files, "Thresholds", detector.model.device)
        return list(map(ScoredBoxes.from_instances, found))

    tried, found = unseen, (found_in_unseen := detect(unseen))
    if not any(len(labels[index].sure()) for index in unseen):
        # Scores on images that it has trained on are too high, so those are the last resort.
        tried = [index for index, x in enumerate(labels) if len(x.sure())][:_MOST_TRIED]
        found = detect(tried)
    thresholds = thresholds_from_boxes(found, [labels[x] for x in tried], len(detector.classes))
    thresholds, negative_scores = fit_to_unseen(thresholds, records, unseen, found_in_unseen)
    folder.write_classes(detector.classes, thresholds)
    write_unseen(folder, Unseen([records[index].name for index in unseen], negative_scores))


def _teach(
    cfg: CfgNode,
    teacher: ModelFolder,
    folder: SmallFolder,
    records: list[ImageRecord],
    on_step: OnStep,
) -> None:
    classes = teacher.classes()
    if (labels := folder.lessons()) is None:
        folder.write_labels(records, labels := teacher_labels(teacher, records), classes)
    held_out = choose_unseen(records, len(classes))
    seen = sorted(set(range(len(records))) - set(held_out))
    seen_records, seen_labels = [records[x] for x in seen], Spool(labels[x] for x in seen)
    if not any(len(x.sure()) for x in seen_labels):
        raise SpdlError(f"The labels of {teacher.title} hold no object to learn from.")
    cfg.INPUT.MIN_SIZE_TEST = side = cfg.INPUT.MIN_SIZE_TEST or choose_side(records, labels)
    folder.write_resolved_settings({"INPUT.MIN_SIZE_TEST": side})
    logger.info(
        f"Training a small detector for {side} x {side} pixels on {len(seen)} images; "
        f"{len(held_out)} more are held out."
    )
    steps = steps_for(len(seen), cfg.SOLVER.IMS_PER_BATCH, cfg.SPDL.EPOCHS, cfg.SPDL.MIN_STEPS)
    # A scene shows only a part of a larger input, which so needs more of them.
    steps = round(steps * np.clip((side / SCENE_SIDE) ** 2, 1, _MOST_SCENES_AN_IMAGE))
    looks = teacher_looks(teacher, seen_records) if cfg.SPDL.SOLVER.DISTILL_WEIGHT else no_looks
    model = _train(cfg, folder, Scenes(cfg, seen_records, seen_labels, looks), steps, on_step)
    source = ImageSource(model.resize, None, None, 0)
    remember_objects(model, source, seen_records, SpooledDict(enumerate(seen_labels)))
    detector = Detector(model, classes, [np.inf] * len(classes))
    _write_thresholds(folder, detector, records, labels, held_out)
    folder.finish(model.state_dict())


def ensure_small(
    teacher: ModelFolder,
    size: int | None = None,
    settings: Settings = (),
    images: Path | None = None,
    on_step: OnStep = None,
) -> SmallFolder:
    """The model's small detector, which is trained first unless it is there as asked for.

    Args:
        size: the side of its input. By default that of the one that is there, or else the objects'
            sizes decide.
        settings: config keys and their values, over configs/Base-Small.yaml.
        images: the folder that holds the training images now, if they have moved.
    """
    cfg = _asked_config(teacher, size, settings)
    if small := find_small(teacher):
        as_asked = small.config()
        apply_settings(as_asked, settings)
        apply_settings(as_asked, {"INPUT.MIN_SIZE_TEST": size} if size else {})
        if as_asked == small.config():
            return small
    records = _training_images(teacher, images)
    with training_small(teacher, cfg) as folder:
        if not folder.is_trained():
            _teach(cfg, teacher, folder, records, on_step)
    return open_small(teacher)
