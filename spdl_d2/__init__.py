"""Train an object detector from image-level tags. Importing this registers it with Detectron2."""

import importlib
import importlib.util
import sys
import traceback
from types import ModuleType
from typing import TYPE_CHECKING, Any

if importlib.util.find_spec("detectron2") is None:
    raise ImportError(
        "spdl_d2 needs Detectron2, which is not on PyPI. Install it with `conda install -c "
        "conda-forge detectron2`, or build it from https://github.com/facebookresearch/detectron2. "
        "In a checkout of spdl_d2, `make demo` sets up everything."
    )

import wrapt

__version__ = "0.4.0"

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
    "predict": ".api.predict",
    "register_protocol": ".methods.selfpaced.protocols",
    "retrain": ".api.retrain",
    "serve_review": ".api.review",
    "tag": ".api.tag",
    "train": ".api.train",
    "use_model": ".api.models",
    "write_proposals": ".api.proposals",
    "write_report": ".api.report",
}
__all__ = list(_PUBLIC)

if TYPE_CHECKING:
    from .api.cache import cache as cache
    from .api.check import check as check
    from .api.evaluate import evaluate as evaluate
    from .api.export import export_onnx as export_onnx
    from .api.label import label as label
    from .api.models import list_models as list_models
    from .api.models import use_model as use_model
    from .api.predict import predict as predict
    from .api.proposals import write_proposals as write_proposals
    from .api.report import write_report as write_report
    from .api.retrain import retrain as retrain
    from .api.review import serve_review as serve_review
    from .api.tag import tag as tag
    from .api.train import train as train
    from .config import add_spdl_config as add_spdl_config
    from .data.loader import SelfPacedLoader as SelfPacedLoader
    from .data.mapper import PseudoBoxMapper as PseudoBoxMapper
    from .engine.hook import SelfPacedHook as SelfPacedHook
    from .engine.trainer import SelfPacedTrainer as SelfPacedTrainer
    from .errors import SpdlError as SpdlError
    from .inference.predictor import Predictor as Predictor
    from .methods.selfpaced.protocols import Protocol as Protocol
    from .methods.selfpaced.protocols import register_protocol as register_protocol
    from .structures.boxes import ScoredBoxes as ScoredBoxes


def _register() -> None:
    importlib.import_module(".registration", __name__)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    module = importlib.import_module(_PUBLIC[name], __name__)
    if "detectron2" in sys.modules:
        _register()
    return getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_PUBLIC})


def _register_for_user(_: ModuleType) -> None:
    """Register, unless it is one of our own modules that is half way through its imports."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    if not any(name.startswith(f"{__name__}.") for name in callers):
        _register()


# Registering loads torch, which `spdl --help` and `spdl check` do without. So it happens as soon as
# Detectron2 is imported, which may be now. Our own modules register when they make a config.
wrapt.register_post_import_hook(_register_for_user, "detectron2")
