"""Importing this adds the plugin's models, protocols and data sets to Detectron2's registries."""

import os
from pathlib import Path

from detectron2.utils.file_io import PathManager

from .datasets.ilsvrc import register_ilsvrc
from .datasets.synthetic import register_synthetic
from .datasets.voc import register_voc
from .methods.disc import method as _disc  # noqa: F401
from .methods.selfpaced import method, per_class, relabel  # noqa: F401
from .modeling import small  # noqa: F401
from .modeling.backbones import mobile, vit  # noqa: F401
from .modeling.fast_rcnn import model as fast_rcnn  # noqa: F401
from .modeling.two_stage import model as two_stage  # noqa: F401

_root = Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()
register_voc(_root)
register_ilsvrc(_root)
register_synthetic()
# iopath 0.1.9's telemetry, which has nowhere to go, prints a traceback when a file is first opened.
PathManager.set_logging(False)
