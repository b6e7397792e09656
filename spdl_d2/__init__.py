"""Train an object detector from image-level tags. Importing this registers it with Detectron2."""

import importlib.util
import os
from pathlib import Path

if importlib.util.find_spec("detectron2") is None:
    raise ImportError(
        "spdl_d2 needs Detectron2, which is not on PyPI. Install it with `conda install -c "
        "conda-forge detectron2`, or build it from https://github.com/facebookresearch/detectron2. "
        "In a checkout of spdl_d2, `make demo` sets up everything."
    )

from .boxes import ScoredBoxes
from .config import add_spdl_config
from .data.ilsvrc import register_ilsvrc as _register_ilsvrc
from .data.synthetic import register_synthetic as _register_synthetic
from .data.voc import register_voc as _register_voc
from .engine.hook import SelfPacedHook
from .engine.loader import SelfPacedLoader
from .engine.predictor import Predictor
from .engine.trainer import SelfPacedTrainer
from .errors import SpdlError
from .modeling import dinov2 as _dinov2  # noqa: F401
from .selfpaced import per_class as _per_class  # noqa: F401
from .selfpaced.protocols import Protocol, register_protocol

__version__ = "0.1.0"
__all__ = [
    "Predictor",
    "Protocol",
    "ScoredBoxes",
    "SelfPacedHook",
    "SelfPacedLoader",
    "SelfPacedTrainer",
    "SpdlError",
    "add_spdl_config",
    "register_protocol",
]

_root = Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()
_register_voc(_root)
_register_ilsvrc(_root)
_register_synthetic()
