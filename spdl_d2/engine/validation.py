"""Refusing settings that cannot work, or that would be ignored, before any time is spent."""

from collections.abc import Iterable
from typing import Any

from detectron2.config import CfgNode, get_cfg
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY, ROI_HEADS_REGISTRY

from ..config_files import flatten, load_config
from ..errors import SpdlError
from ..masks.settings import check_mask_settings
from ..methods.selfpaced.protocols import build_protocol
from ..modeling.fast_rcnn.heads import RegionHead
from ..modeling.meta_arch import SpdlDetector
from ..modeling.precision import check_device
from .seed_boxes import SEEDERS

_POSITIVE = (
    *("SOLVER.IMS_PER_BATCH", "SOLVER.CHECKPOINT_PERIOD", "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE"),
    *("DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN", "DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST"),
    *("MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION", "MODEL.ROI_BOX_HEAD.CONV_DIM"),
    *("MODEL.ROI_BOX_HEAD.FC_DIM", "TEST.DETECTIONS_PER_IMAGE"),
    *("INPUT.MAX_SIZE_TEST", "SOLVER.CLIP_GRADIENTS.CLIP_VALUE"),
    *("SPDL.FIRST_RATIO", "SPDL.LAST_RATIO", "SPDL.SAMPLING.NEAR_MISS_WEIGHT"),
    *("SPDL.CLASSIFIER.BATCH", "SPDL.CLASSIFIER.PROPOSALS", "SPDL.CLASSIFIER.CROP_SIZE"),
    *("SPDL.DENSE.CHANNELS", "SPDL.DENSE.PROPOSALS", "SPDL.DENSE.CROP_SIZE"),
    *("SPDL.DISC.SAMPLES", "SPDL.DISC.EPSILON", "SPDL.DISC.CANDIDATES"),
    *("SPDL.FIRST_BOXES.FIRST_SHARE", "SPDL.CONTINUE.LENGTH", "SPDL.BACKBONE.DINOV2_WIDTH"),
)
_NOT_NEGATIVE = ("SPDL.", "SOLVER.", "MODEL.ROI_", "DATALOADER.NUM_WORKERS", "INPUT.")
_MAY_BE_NEGATIVE = ("SPDL.CACHE_LIMIT_GB", "SPDL.CONTINUE.MODEL")
_SHARES = (
    *("SPDL.FIRST_RATIO", "SPDL.LAST_RATIO", "SPDL.DISC.GAMMA", "SPDL.FIRST_BOXES.FIRST_SHARE"),
    *("SPDL.VERIFIED_SHARE", "SPDL.RELABEL.OBJECT_SHARE", "MODEL.ROI_HEADS.POSITIVE_FRACTION"),
)
# Keys that ask for something that the plugin's models do not do, with what to do instead.
_UNSUPPORTED = {
    "MODEL.MASK_ON": "For instance masks, use the config 'accurate'.",
    "MODEL.KEYPOINT_ON": "",
    "MODEL.ROI_HEADS.PROPOSAL_APPEND_GT": "",
    "MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_TYPE": "",
    "MODEL.ROI_BOX_HEAD.TRAIN_ON_PRED_BOXES": "",
    "MODEL.ROI_BOX_HEAD.POOLER_TYPE": "MODEL.ROI_HEADS.NAME decides the pooling.",
    "DATALOADER.SAMPLER_TRAIN": "The method selects each round's images.",
}
_UNSUPPORTED_BY_THE_TRAINER = {
    "TEST.AUG.ENABLED": "SPDL.TEST.SECOND_LOOK sets the test-time augmentation.",
    "TEST.PRECISE_BN.ENABLED": "",
    "TEST.EXPECTED_RESULTS": "",
    "SOLVER.REFERENCE_WORLD_SIZE": "SOLVER.IMS_PER_BATCH is the total over all ranks.",
    "VIS_PERIOD": "`spdl report` draws the boxes.",
}
# Keys that configs inherit from Detectron2's own, for parts that are not used here. Programs
# have always been free to set them, so they draw a warning instead.
_UNUSED = {
    ("SOLVER.MAX_ITER",): "a phase's length follows its set; see SPDL.EPOCHS",
    ("SOLVER.STEPS", "SOLVER.WARMUP_", "SOLVER.GAMMA", "SOLVER.LR_SCHEDULER_NAME"): (
        "the hook sets the learning rate; see SPDL.SOLVER"
    ),
    ("SOLVER.AMP.",): "SPDL.PRECISION decides on mixed precision",
    ("TEST.EVAL_PERIOD",): "stages are scored; see SPDL.SCORE_EVERY_STAGE",
    ("MODEL.RPN.", "MODEL.ANCHOR_GENERATOR.", "MODEL.ROI_MASK_HEAD.", "MODEL.RETINANET."): (
        "the model has no such part"
    ),
    tuple(f"MODEL.ROI_BOX_HEAD.{key}" for key in ("NAME", "NUM_FC", "NUM_CONV", "NORM")): (
        "MODEL.ROI_HEADS.NAME decides the head's layers"
    ),
}
_SGD_KEYS = tuple(
    f"SOLVER.{key}"
    for key in ("MOMENTUM", "NESTEROV", "BIAS_LR_FACTOR", "WEIGHT_DECAY_NORM", "WEIGHT_DECAY_BIAS")
)
_FAST_RCNN_KEYS = (
    *("SPDL.SAMPLING.", "SPDL.TEST.SECOND_LOOK", "SPDL.TEST.REGRESSION"),
    *("SPDL.SOLVER.SPARE_DROPPED_CLASSES", "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE"),
    *("MODEL.ROI_HEADS.POSITIVE_FRACTION", "MODEL.ROI_HEADS.IOU_THRESHOLDS"),
    *("MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION", "MODEL.ROI_BOX_HEAD.BBOX_REG_"),
    *("MODEL.ROI_BOX_HEAD.SMOOTH_L1_BETA", "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG"),
)


def _changed_from_detectron2s(cfg: CfgNode) -> dict[str, Any]:
    defaults = dict(flatten(get_cfg()))
    return {key: x for key, x in flatten(cfg) if key in defaults and x != defaults[key]}


def _check_numbers(values: dict[str, Any]) -> None:
    for key, value in values.items():
        if not isinstance(value, int | float) or key in _MAY_BE_NEGATIVE:
            continue
        if key in _POSITIVE and not value > 0:
            raise SpdlError(f"{key} is {value}; it must be above 0.")
        if key.startswith(_NOT_NEGATIVE) and not value >= 0:
            raise SpdlError(f"{key} is {value}; it must be 0 or more.")
        if key in _SHARES and value > 1:
            raise SpdlError(f"{key} is {value}; it must be 1 at most.")


def _check_choice(values: dict[str, Any], key: str, names: Iterable[str]) -> None:
    if values[key] not in (names := list(names)):
        raise SpdlError(f"{key} is '{values[key]}'; choose from {', '.join(names)}.")


def _refuse(cfg: CfgNode, unsupported: dict[str, str]) -> None:
    for key, value in _changed_from_detectron2s(cfg).items():
        if key in unsupported:
            message = f"{key} is {value}, which spdl_d2 does not support. Leave it at its default."
            raise SpdlError(f"{message} {unsupported[key]}".strip())


def _subclasses(registry: Iterable[tuple[str, Any]], base: type) -> list[str]:
    return [name for name, kind in registry if isinstance(kind, type) and issubclass(kind, base)]


def validate_method_keys(cfg: CfgNode) -> None:
    """The keys that the hook, the loader and the model read, in whatever trainer."""
    values = dict(flatten(cfg))
    _check_numbers(values)
    _check_choice(values, "SPDL.SOLVER.NAME", ["adamw", "muon", "sgd"])
    _check_choice(values, "SPDL.FIRST_BOXES.METHOD", SEEDERS)
    _check_choice(values, "INPUT.FORMAT", ["RGB", "BGR"])
    _check_choice(values, "INPUT.RANDOM_FLIP", ["horizontal", "vertical", "none"])
    _check_choice(
        values, "INPUT.CROP.TYPE", ["relative_range", "relative", "absolute", "absolute_range"]
    )
    _refuse(cfg, _UNSUPPORTED)
    build_protocol(cfg)
    check_mask_settings(cfg)


def validate(cfg: CfgNode) -> None:
    """All keys, for the plugin's own trainer."""
    validate_method_keys(cfg)
    values = dict(flatten(cfg))
    _check_choice(values, "MODEL.BACKBONE.NAME", [name for name, _ in BACKBONE_REGISTRY])
    _check_choice(values, "MODEL.META_ARCHITECTURE", _subclasses(META_ARCH_REGISTRY, SpdlDetector))
    _check_choice(values, "MODEL.ROI_HEADS.NAME", _subclasses(ROI_HEADS_REGISTRY, RegionHead))
    _check_choice(values, "SOLVER.CLIP_GRADIENTS.CLIP_TYPE", ["value", "norm"])
    _refuse(cfg, _UNSUPPORTED_BY_THE_TRAINER)
    check_device(cfg.MODEL.DEVICE)


def unused_settings(cfg: CfgNode) -> list[str]:
    """A warning for each key that is set, but that the plugin's own trainer has no use for."""
    unused = dict(_UNUSED)
    if cfg.SPDL.SOLVER.NAME != "sgd":
        unused[_SGD_KEYS] = "it is for SPDL.SOLVER.NAME sgd"
    if cfg.SPDL.PATCHES:
        unused["INPUT.MIN_SIZE_", "INPUT.MAX_SIZE_"] = "SPDL.PATCHES decides the size, unless 0"
    if cfg.SPDL.PROTOCOL == "relabel":
        unused["SPDL.FIRST_RATIO", "SPDL.LAST_RATIO"] = "the protocol 'relabel' takes every image"
    if cfg.MODEL.META_ARCHITECTURE == "SpdlTwoStage":
        unused[_FAST_RCNN_KEYS] = "it is for the Fast R-CNN of the config 'selfpaced'"
    shipped = dict(flatten(load_config("selfpaced")))
    changed = [key for key, value in flatten(cfg) if value != shipped.get(key, value)]
    return [
        f"{key} has no effect: {reason}."
        for key in changed
        for prefixes, reason in unused.items()
        if key.startswith(prefixes)
    ]
