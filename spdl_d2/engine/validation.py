"""Refusing settings that cannot work before any time is spent on them."""

import torch
from detectron2.config import CfgNode
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY, ROI_HEADS_REGISTRY

from ..config_files import flatten
from ..errors import SpdlError
from ..methods.selfpaced.protocols import build_protocol
from ..seeding import SEEDERS

_POSITIVE = (
    *("SOLVER.IMS_PER_BATCH", "SOLVER.CHECKPOINT_PERIOD", "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE"),
    *("DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN", "DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST"),
    *("SPDL.FIRST_RATIO", "SPDL.LAST_RATIO", "SPDL.SAMPLING.NEAR_MISS_WEIGHT"),
    *("SPDL.CLASSIFIER.BATCH", "SPDL.CLASSIFIER.PROPOSALS", "SPDL.CLASSIFIER.CROP_SIZE"),
    *("SPDL.DISC.SAMPLES", "SPDL.DISC.EPSILON", "SPDL.DISC.CANDIDATES"),
    "SPDL.FIRST_BOXES.FIRST_SHARE",
)
_SHARES = ("SPDL.FIRST_RATIO", "SPDL.LAST_RATIO", "SPDL.DISC.GAMMA", "SPDL.FIRST_BOXES.FIRST_SHARE")


def validate(cfg: CfgNode) -> None:
    values = dict(flatten(cfg))
    for key, value in values.items():
        is_number = isinstance(value, int | float) and key != "SPDL.CACHE_LIMIT_GB"
        if key in _POSITIVE and not value > 0:
            raise SpdlError(f"{key} is {value}; it must be above 0.")
        if is_number and key.startswith(("SPDL.", "SOLVER.BASE_LR")) and not value >= 0:
            raise SpdlError(f"{key} is {value}; it must be 0 or more.")
        if key in _SHARES and value > 1:
            raise SpdlError(f"{key} is {value}; it must be 1 at most.")
    choices = {
        "SPDL.SOLVER.NAME": ["adamw", "sgd"],
        "SPDL.FIRST_BOXES.METHOD": list(SEEDERS),
        "MODEL.BACKBONE.NAME": [name for name, _ in BACKBONE_REGISTRY],
        "MODEL.META_ARCHITECTURE": [x for x, kind in META_ARCH_REGISTRY if hasattr(kind, "scorer")],
        "MODEL.ROI_HEADS.NAME": [x for x, kind in ROI_HEADS_REGISTRY if hasattr(kind, "describe")],
    }
    for key, names in choices.items():
        if values[key] not in names:
            raise SpdlError(f"{key} is '{values[key]}'; choose from {', '.join(names)}.")
    build_protocol(cfg)
    if cfg.MODEL.DEVICE.startswith("cuda") and not torch.cuda.is_available():
        raise SpdlError("MODEL.DEVICE is cuda, but torch finds no GPU. Set MODEL.DEVICE cpu.")
