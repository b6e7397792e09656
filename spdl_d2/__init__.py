"""Train an object detector from image-level tags. Importing this registers it with Detectron2."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if importlib.util.find_spec("detectron2") is None:
    raise ImportError(
        "spdl_d2 needs Detectron2, which is not on PyPI. Install it with `conda install -c "
        "conda-forge detectron2`, or build it from https://github.com/facebookresearch/detectron2. "
        "In a checkout of spdl_d2, `make demo` sets up everything."
    )

__version__ = "0.3.0"

# Each public name, and its module. They load on first use, so that `spdl --help` needs no torch.
_PUBLIC = {
    "Predictor": ".inference.predictor",
    "Protocol": ".methods.selfpaced.protocols",
    "PseudoBoxMapper": ".data.mapper",
    "ScoredBoxes": ".structures.boxes",
    "SelfPacedHook": ".engine.hook",
    "SelfPacedLoader": ".data.loader",
    "SelfPacedTrainer": ".engine.trainer",
    "SpdlError": ".errors",
    "add_spdl_config": ".config",
    "cache": ".api.cache",
    "check": ".api.check",
    "evaluate": ".api.evaluate",
    "export_onnx": ".api.export",
    "label": ".api.label",
    "list_models": ".api.models",
    "use_model": ".api.models",
    "retrain": ".api.retrain",
    "predict": ".api.predict",
    "write_proposals": ".api.proposals",
    "register_protocol": ".methods.selfpaced.protocols",
    "serve_review": ".api.review",
    "train": ".api.train",
    "write_report": ".api.report",
}
__all__ = list(_PUBLIC)

if TYPE_CHECKING:
    from .api.check import check as check
    from .api.export import export_onnx as export_onnx
    from .api.label import label as label
    from .api.predict import predict as predict
    from .api.proposals import write_proposals as write_proposals
    from .data.loader import SelfPacedLoader as SelfPacedLoader
    from .engine.hook import SelfPacedHook as SelfPacedHook
    from .engine.trainer import SelfPacedTrainer as SelfPacedTrainer
    from .errors import SpdlError as SpdlError
    from .inference.predictor import Predictor as Predictor
    from .methods.selfpaced.protocols import Protocol as Protocol
    from .structures.boxes import ScoredBoxes as ScoredBoxes


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(_PUBLIC[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_PUBLIC})


def _started_as_command() -> bool:
    """Whether this process is `spdl ...` or `python -m spdl_d2 ...`."""
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python has not yet replaced this with the module's path.
        return sys.orig_argv[-len(sys.argv)] == __name__
    return Path(program).name == "spdl"


# Registering loads torch. The commands that need it register when they load a config.
if not _started_as_command():
    importlib.import_module(".registration", __name__)
