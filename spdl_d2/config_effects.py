"""Under which recipes each config key has an effect, so that one that is set in vain is named."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from detectron2.config import CfgNode

from .config_files import default_config, flatten, load_config


class _Recipes(NamedTuple):
    """The configs for which `include` holds. `remark` ends "KEY has no effect: ..." for others."""

    include: Callable[[CfgNode], bool]
    remark: str


def _with(key: str, value: object, remark: str = "") -> _Recipes:
    return _Recipes(
        lambda cfg: dict(flatten(cfg))[key] == value, remark or f"it is for {key} {value}"
    )


def _without(key: str, value: object, remark: str) -> _Recipes:
    return _Recipes(lambda cfg: dict(flatten(cfg))[key] != value, remark)


def _never(remark: str) -> _Recipes:
    return _Recipes(lambda _: False, remark)


def _is_relabelling(cfg: CfgNode) -> bool:
    return cfg.SPDL.PROTOCOL == "relabel" and cfg.MODEL.META_ARCHITECTURE != "SpdlDisc"


_MODEL = "MODEL.META_ARCHITECTURE"
_TWO_STAGE = _with(
    _MODEL, "SpdlTwoStage", "it is for the two-stage detector of the config 'default'"
)
_FAST_RCNN = _without(_MODEL, "SpdlTwoStage", "it is for the Fast R-CNN of the config 'selfpaced'")
_DISC = _with(_MODEL, "SpdlDisc", "it is for the config 'disc'")
_RELABEL = _Recipes(_is_relabelling, "it is for the protocol 'relabel' of the config 'default'")
_SGD = _with("SPDL.SOLVER.NAME", "sgd")
_CLASS_MAPS = _with("SPDL.FIRST_BOXES.METHOD", "class_maps")
_CROPS = _with("SPDL.FIRST_BOXES.METHOD", "crops")
_MASKS = _with("SPDL.MASKS.ENABLED", True)
_TRAINED_BACKBONE = _with("SPDL.BACKBONE.FROZEN", False)
_OWN_BACKBONE_RATE = _Recipes(
    lambda cfg: not cfg.SPDL.BACKBONE.FROZEN and cfg.SPDL.SOLVER.NAME != "sgd",
    "it is for SPDL.BACKBONE.FROZEN False, with AdamW or Muon",
)
_SIZED_IN_PIXELS = _with("SPDL.PATCHES", 0, "SPDL.PATCHES decides the size, unless 0")
_CONTINUED = _without("SPDL.CONTINUE.RUN", "", "it is for runs that continue another")
_SHARED_INIT = _without("SPDL.INIT.FROM_RUN", "", "it goes with SPDL.INIT.FROM_RUN")
_OWN_RATE = _never("the hook sets the learning rate; see SPDL.SOLVER")
_NO_SUCH_PART = _never("the model has no such part")
_OWN_HEAD = _never("MODEL.ROI_HEADS.NAME decides the head's layers")

# How a key begins, and the recipes under which it has an effect. Any other key always has one.
_EFFECTS = {
    "SPDL.DENSE.": _TWO_STAGE,
    "SPDL.OBJECTS.": _TWO_STAGE,
    "SPDL.EDGES.": _TWO_STAGE,
    "SPDL.RELABEL.": _RELABEL,
    "SPDL.DISC.": _DISC,
    "SPDL.SAMPLING.": _FAST_RCNN,
    "SPDL.TEST.SECOND_LOOK": _FAST_RCNN,
    "SPDL.TEST.REGRESSION": _FAST_RCNN,
    "SPDL.SOLVER.SPARE_DROPPED_CLASSES": _FAST_RCNN,
    "SPDL.SOLVER.DISTILL_WEIGHT": _FAST_RCNN,
    "SPDL.FIRST_BOXES.ZOOM_PATCHES": _CLASS_MAPS,
    "SPDL.FIRST_BOXES.HEAD_WEIGHTS": _CLASS_MAPS,
    "SPDL.CLASSIFIER.": _CROPS,
    "SPDL.MASKS.POINTS": _MASKS,
    "SPDL.BACKBONE.TRAINED_BLOCKS": _TRAINED_BACKBONE,
    "SPDL.BACKBONE.LR_FACTOR": _OWN_BACKBONE_RATE,
    "SPDL.CONTINUE.LENGTH": _CONTINUED,
    "SPDL.CONTINUE.RESEED": _CONTINUED,
    "SPDL.INIT.RETRAIN": _SHARED_INIT,
    "INPUT.MIN_SIZE_": _SIZED_IN_PIXELS,
    "INPUT.MAX_SIZE_": _SIZED_IN_PIXELS,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": _FAST_RCNN,
    "MODEL.ROI_HEADS.POSITIVE_FRACTION": _FAST_RCNN,
    "MODEL.ROI_HEADS.IOU_THRESHOLDS": _FAST_RCNN,
    "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": _FAST_RCNN,
    "MODEL.ROI_BOX_HEAD.BBOX_REG_": _FAST_RCNN,
    "MODEL.ROI_BOX_HEAD.SMOOTH_L1_BETA": _FAST_RCNN,
    "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG": _FAST_RCNN,
    "MODEL.ROI_BOX_HEAD.NAME": _OWN_HEAD,
    "MODEL.ROI_BOX_HEAD.NUM_": _OWN_HEAD,
    "MODEL.ROI_BOX_HEAD.NORM": _OWN_HEAD,
    "MODEL.RPN.": _NO_SUCH_PART,
    "MODEL.ANCHOR_GENERATOR.": _NO_SUCH_PART,
    "MODEL.ROI_MASK_HEAD.": _NO_SUCH_PART,
    "MODEL.RETINANET.": _NO_SUCH_PART,
    "SOLVER.MOMENTUM": _SGD,
    "SOLVER.NESTEROV": _SGD,
    "SOLVER.BIAS_LR_FACTOR": _SGD,
    "SOLVER.WEIGHT_DECAY_": _SGD,
    "SOLVER.STEPS": _OWN_RATE,
    "SOLVER.WARMUP_": _OWN_RATE,
    "SOLVER.GAMMA": _OWN_RATE,
    "SOLVER.LR_SCHEDULER_NAME": _OWN_RATE,
    "SOLVER.MAX_ITER": _never("a phase's length follows its set; see SPDL.EPOCHS"),
    "SOLVER.AMP.": _never("SPDL.PRECISION decides on mixed precision"),
    "TEST.EVAL_PERIOD": _never("stages are scored; see SPDL.SCORE_EVERY_STAGE"),
}


def unused_settings(cfg: CfgNode, unset: Mapping[str, Any] | None = None) -> list[str]:
    """A warning for each key that is set, but that the plugin's own trainer has no use for.

    A key counts as set if it has neither its default nor the value of one of the base recipes,
    nor the one in `unset`.
    """
    bases = [
        dict(flatten(x)) for x in (default_config(), *map(load_config, ("default", "selfpaced")))
    ]
    bases.append(bases[0] | dict(unset or {}))
    return [
        f"{key} has no effect: {recipes.remark}."
        for key, value in flatten(cfg)
        if all(value != base.get(key, value) for base in bases)
        for start, recipes in _EFFECTS.items()
        if key.startswith(start) and not recipes.include(cfg)
    ]
