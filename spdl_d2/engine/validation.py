"""Refusing settings that cannot work, or that would be ignored, before any time is spent."""

from collections.abc import Iterable
from typing import Any

from detectron2.config import CfgNode, get_cfg
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY, ROI_HEADS_REGISTRY

from ..config_files import flatten
from ..errors import SpdlError
from ..masks.settings import check_mask_settings
from ..methods.selfpaced.protocols import build_protocol
from ..modeling.fast_rcnn.heads import RegionHead
from ..modeling.meta_arch import SpdlDetector
from ..modeling.precision import check_device
from ..modeling.stock import detector_class
from .stock import check_stock_keys

_POSITIVE = (
    *("SOLVER.IMS_PER_BATCH", "SOLVER.CHECKPOINT_PERIOD", "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE"),
    *("DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN", "DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST"),
    *("MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION", "MODEL.ROI_BOX_HEAD.CONV_DIM"),
    *("MODEL.ROI_BOX_HEAD.FC_DIM", "TEST.DETECTIONS_PER_IMAGE"),
    *("INPUT.MAX_SIZE_TEST", "SOLVER.CLIP_GRADIENTS.CLIP_VALUE"),
    *("SPDL.FIRST_RATIO", "SPDL.LAST_RATIO", "SPDL.SAMPLING.NEAR_MISS_WEIGHT"),
    *("SPDL.CLASSIFIER.BATCH", "SPDL.CLASSIFIER.PROPOSALS"),
    *("SPDL.DENSE.CHANNELS", "SPDL.DENSE.PROPOSALS", "SPDL.DENSE.CROP_SIZE"),
    *("SPDL.DISC.SAMPLES", "SPDL.DISC.EPSILON", "SPDL.DISC.CANDIDATES"),
    *("SPDL.FIRST_BOXES.FIRST_SHARE", "SPDL.CONTINUE.LENGTH", "SPDL.BACKBONE.DINOV2_WIDTH"),
    "SPDL.BACKBONE.LR_FACTOR",
)
_NOT_NEGATIVE = ("SPDL.", "SOLVER.", "MODEL.ROI_", "DATALOADER.NUM_WORKERS", "INPUT.")
_MAY_BE_NEGATIVE = ("SPDL.CACHE_LIMIT_GB", "SPDL.CONTINUE.MODEL")
_SHARES = (
    *("SPDL.FIRST_RATIO", "SPDL.LAST_RATIO", "SPDL.DISC.GAMMA", "SPDL.FIRST_BOXES.FIRST_SHARE"),
    *("SPDL.VERIFIED_SHARE", "SPDL.RELABEL.OBJECT_SHARE", "MODEL.ROI_HEADS.POSITIVE_FRACTION"),
    *("SPDL.DENSE.PIECE_PENALTY", "SPDL.DENSE.CROWD_SCORE"),
)
# Keys that ask for something that the plugin's models do not do, with what to do instead.
_UNSUPPORTED = {
    "MODEL.MASK_ON": "For instance masks, use the config 'accurate'.",
    "MODEL.KEYPOINT_ON": "",
    "DATALOADER.SAMPLER_TRAIN": "The method selects each round's images.",
}
_UNSUPPORTED_BY_OUR_HEADS = {
    "MODEL.ROI_HEADS.PROPOSAL_APPEND_GT": "",
    "MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_TYPE": "",
    "MODEL.ROI_BOX_HEAD.TRAIN_ON_PRED_BOXES": "",
    "MODEL.ROI_BOX_HEAD.POOLER_TYPE": "MODEL.ROI_HEADS.NAME decides the pooling.",
}
_UNSUPPORTED_BY_THE_TRAINER = {
    "TEST.AUG.ENABLED": "SPDL.TEST.SECOND_LOOK sets the test-time augmentation.",
    "TEST.PRECISE_BN.ENABLED": "",
    "TEST.EXPECTED_RESULTS": "",
    "SOLVER.REFERENCE_WORLD_SIZE": "SOLVER.IMS_PER_BATCH is the total over all ranks.",
    "VIS_PERIOD": "`spdl report` draws the boxes.",
}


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


def _check_object_keys(options: CfgNode) -> None:
    for pair in options.EXTENTS:
        if not (isinstance(pair, list | tuple) and len(pair) == 2 and pair[1] in ("part", "whole")):
            raise SpdlError(
                f"SPDL.OBJECTS.EXTENTS has {pair!r}. Give pairs of a class and 'part' or 'whole', "
                """as in "[['mask', 'part']]"."""
            )
    if not all(isinstance(label, int) for label in options.HANDED):
        raise SpdlError("SPDL.OBJECTS.HANDED takes the classes' numbers, counted from 0.")


def _check_crop_size(cfg: CfgNode) -> None:
    can_pool = cfg.SPDL.BACKBONE.FROZEN and cfg.MODEL.ROI_HEADS.NAME == "SpdlPretrainedHead"
    if not (cfg.SPDL.CLASSIFIER.CROP_SIZE or can_pool):
        raise SpdlError(
            "SPDL.CLASSIFIER.CROP_SIZE is 0, which needs SpdlPretrainedHead and "
            "SPDL.BACKBONE.FROZEN True. Give the crops' side in pixels."
        )


def validate_method_keys(cfg: CfgNode) -> None:
    """The keys that the hook, the loader and the model read, in whatever trainer."""
    values = dict(flatten(cfg))
    _check_numbers(values)
    _check_choice(values, "SPDL.SOLVER.NAME", ["adamw", "muon", "sgd"])
    _check_choice(values, "SPDL.FIRST_BOXES.METHOD", ("class_maps", "crops"))
    _check_choice(values, "INPUT.FORMAT", ["RGB", "BGR"])
    _check_choice(values, "INPUT.RANDOM_FLIP", ["horizontal", "vertical", "none"])
    _check_choice(
        values, "INPUT.CROP.TYPE", ["relative_range", "relative", "absolute", "absolute_range"]
    )
    _check_object_keys(cfg.SPDL.OBJECTS)
    _check_crop_size(cfg)
    _refuse(cfg, _UNSUPPORTED)
    if detector_class(cfg).is_stock:
        check_stock_keys(cfg)
    else:
        _refuse(cfg, _UNSUPPORTED_BY_OUR_HEADS)
    build_protocol(cfg)
    check_mask_settings(cfg)


def validate(cfg: CfgNode) -> None:
    """All keys, for the plugin's own trainer."""
    if detector_class(cfg).is_stock:
        raise SpdlError(
            f"MODEL.META_ARCHITECTURE is '{cfg.MODEL.META_ARCHITECTURE}'. A stock detector trains "
            "in your own trainer with a SelfPacedHook, as docs/plugin.md shows. Here, choose from "
            f"{', '.join(_subclasses(META_ARCH_REGISTRY, SpdlDetector))}."
        )
    validate_method_keys(cfg)
    values = dict(flatten(cfg))
    _check_choice(values, "MODEL.BACKBONE.NAME", [name for name, _ in BACKBONE_REGISTRY])
    _check_choice(values, "MODEL.META_ARCHITECTURE", _subclasses(META_ARCH_REGISTRY, SpdlDetector))
    _check_choice(values, "MODEL.ROI_HEADS.NAME", _subclasses(ROI_HEADS_REGISTRY, RegionHead))
    _check_choice(values, "SOLVER.CLIP_GRADIENTS.CLIP_TYPE", ["value", "norm"])
    _refuse(cfg, _UNSUPPORTED_BY_THE_TRAINER)
    check_device(cfg.MODEL.DEVICE)
