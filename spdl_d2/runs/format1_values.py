"""What each config key was worth, in effect, in the runs of format 1 that do not have it.

A new key gets a line here, with the value that keeps such a run detecting and training as it did.
A default in config.py can then be the best value known.
"""

from typing import Any

FORMAT_1_VALUES: dict[str, Any] = {
    # Keys that came with release 0.2, or before.
    "SPDL.SOLVER.SPARE_DROPPED_CLASSES": False,
    "SPDL.FIRST_BOXES.FIRST_SHARE": 0.3,
    "SPDL.SCORE_EVERY_STAGE": True,
    "SPDL.VERIFIED_SHARE": 0.5,
    "SPDL.CONTINUE.RUN": "",
    "SPDL.CONTINUE.LENGTH": 0.6,
    "SPDL.TILES.PATCHES": 0,
    "SPDL.TILES.MAX_IMAGE_PATCHES": 0,
    "SPDL.DENSE.CHANNELS": 128,
    "SPDL.DENSE.PROPOSALS": 200,
    "SPDL.DENSE.MIX_LAYERS": True,
    "SPDL.DENSE.CROP_SIZE": 20,
    "SPDL.DENSE.TAGGED_BACKGROUND_WEIGHT": 0.4,
    "SPDL.DENSE.ZOOMS": 0,
    "SPDL.RELABEL.OBJECT_SHARE": 0.65,
    "SPDL.BACKBONE.REVISION": "",
    "SPDL.BACKBONE.ARCHITECTURE": "",
    "SPDL.FIRST_BOXES.EPOCHS": 0.0,
    "SPDL.MASKS.ENABLED": False,
    "SPDL.MASKS.WEIGHTS": "facebook/sam2.1-hiera-tiny",
    "SPDL.MASKS.INPUT_SIZE": 512,
    "SPDL.MASKS.POINTS": 48,
    # Keys that came with format 2.
    "SPDL.CONTINUE.MODEL": 0,
    "SPDL.EVIDENCE.ENABLED": False,
    "SPDL.EVIDENCE.OVERRULE": False,
    "SPDL.WHITE_LEVEL": 0.0,
    "SPDL.OBJECTS.PRIOR": False,
    "SPDL.OBJECTS.EXTENTS": [],
    "SPDL.OBJECTS.HANDED": [],
    "SPDL.EDGES.PASSES": 0,
    "SPDL.EDGES.TUNING_STEPS": 0,
    "SPDL.DENSE.PIECE_PENALTY": 0.0,
    "SPDL.DENSE.CROWD_SCORE": 1.0,
    "SPDL.BACKBONE.TRAINED_BLOCKS": 0,
    "SPDL.BACKBONE.LR_FACTOR": 1.0,
    "SPDL.SOLVER.DISTILL_WEIGHT": 0.0,
    "SPDL.HOLD_OUT": False,
    "SPDL.CONTINUE.RESEED": True,
}
