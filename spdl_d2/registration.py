"""Importing this adds the plugin's models, protocols and data sets to Detectron2's registries."""

import os
from pathlib import Path

from .data.ilsvrc import register_ilsvrc
from .data.synthetic import register_synthetic
from .data.voc import register_voc
from .methods.disc import method as _disc  # noqa: F401
from .methods.selfpaced import method, per_class, relabel  # noqa: F401
from .modeling import fast_rcnn, two_stage, vit  # noqa: F401

_root = Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()
register_voc(_root)
register_ilsvrc(_root)
register_synthetic()
