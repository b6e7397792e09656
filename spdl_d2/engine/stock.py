"""Preparing a stock detector's run, whose seed boxes come from the default recipe's backbone."""

from copy import copy
from dataclasses import replace

from detectron2.config import CfgNode
from detectron2.modeling import build_model

from ..config_files import load_config
from ..errors import SpdlError
from ..methods.selfpaced.protocols import build_protocol
from ..modeling.meta_arch import SpdlDetector
from ..runs.folder import ModelFolder
from ..utils.passes import on_main_rank
from .datasets import RunData
from .prepare import Prepared, open_sources, prepare


def check_stock_keys(cfg: CfgNode) -> None:
    """Refuse what needs more of a detector than its detections."""
    if build_protocol(cfg).chooses_among_seeds:
        raise SpdlError(
            f"SPDL.PROTOCOL '{cfg.SPDL.PROTOCOL}' scores the seed boxes, which "
            f"{cfg.MODEL.META_ARCHITECTURE} cannot do. Use 'relabel', or one of the paper's."
        )
    if cfg.SPDL.CONTINUE.RUN:
        raise SpdlError("SPDL.CONTINUE.RUN is for the plugin's detectors. Use MODEL.WEIGHTS.")


def _seeding_config(cfg: CfgNode, num_classes: int) -> CfgNode:
    """The default recipe's model, with the run's own sets, folder and keys under SPDL."""
    seeding = load_config("default")
    seeding.SPDL, seeding.DATASETS = cfg.SPDL.clone(), cfg.DATASETS.clone()
    seeding.defrost()
    seeding.SEED, seeding.OUTPUT_DIR = cfg.SEED, cfg.OUTPUT_DIR
    seeding.MODEL.DEVICE, seeding.MODEL.ROI_HEADS.NUM_CLASSES = cfg.MODEL.DEVICE, num_classes
    seeding.DATASETS.PROPOSAL_FILES_TRAIN = ()  # They are the stock detector's.
    seeding.SPDL.BACKBONE.FROZEN = True
    seeding.SPDL.INIT.RETRAIN = True  # Another run's W0 is not for this model.
    return seeding


def prepare_stock(cfg: CfgNode, model: SpdlDetector, data: RunData, *, resuming: bool) -> Prepared:
    """As `prepare`. The model that seeds is let go before training begins."""
    init = cfg.SPDL.INIT
    seeding, training_only = _seeding_config(cfg, len(data.classes)), copy(data)
    training_only.tests = {}
    seeded = prepare(seeding, build_model(seeding), training_only, resuming=resuming)
    if init.FROM_RUN and not (init.RETRAIN or resuming):
        model.restore(on_main_rank(ModelFolder(init.FROM_RUN).init_weights), init.FROM_RUN)
    model.resize = replace(model.resize, white_level=seeded.model.resize.white_level)
    source, test_sources = open_sources(cfg, model, data)
    source = replace(source, handed=seeded.source.handed)
    return replace(
        seeded, cfg=cfg, model=model, data=data, source=source, test_sources=test_sources
    )
