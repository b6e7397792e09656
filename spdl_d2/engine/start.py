"""A run's seed boxes: made here, or borrowed with W0 from another run."""

from functools import partial

from detectron2.config import CfgNode

from ..boxes import ScoredBoxes
from ..data.records import TaggedSet
from ..data.registered import load_tagged_set
from ..errors import SpdlError
from ..modeling.fast_rcnn import SpdlFastRCNN
from ..seeding import SEEDERS
from ..utils.packing import pack, unpack
from ..utils.passes import on_main_rank
from .datasets import Images
from .run_folder import FIRST_BOXES, INIT_MODEL, RunFolder


def _made_from(images: TaggedSet, model: SpdlFastRCNN) -> list[str]:
    return [images.digest(), model.pretrained_digest if model.frozen else ""]


def _borrow(cfg: CfgNode, model: SpdlFastRCNN, ours: TaggedSet) -> list[ScoredBoxes]:
    origin, theirs = RunFolder(cfg.SPDL.INIT.FROM_RUN), ours
    stored = on_main_rank(partial(origin.load, FIRST_BOXES))
    if cfg.SPDL.TRAIN_SUBSET and stored["made_from"] != _made_from(ours, model):
        theirs = load_tagged_set(cfg.DATASETS.TRAIN)  # A subset may start from the whole set's run.
    if stored["made_from"] != _made_from(theirs, model):
        raise SpdlError(
            f"SPDL.INIT.FROM_RUN: {origin.path} was trained on other images, tags or frozen "
            "weights. Use a run that has the same, or leave the key empty."
        )
    if not cfg.SPDL.INIT.RETRAIN:
        model.restore(on_main_rank(partial(origin.load, INIT_MODEL))["model"], origin.path)
    names = (record.file_name for record in theirs.records)
    found = dict(zip(names, unpack(stored["boxes"]), strict=True))
    return [found[record.file_name] for record in ours.records]


def make_first_boxes(cfg: CfgNode, model: SpdlFastRCNN, data: Images) -> list[ScoredBoxes]:
    """Also stores them in the run folder."""
    if cfg.SPDL.INIT.FROM_RUN:
        found = _borrow(cfg, model, data.train)
    else:
        seeder = SEEDERS[cfg.SPDL.FIRST_BOXES.METHOD]
        found = seeder(cfg, model, data.source, data.cache)(data.train)
    content = {"made_from": _made_from(data.train, model), "boxes": pack(found)}
    on_main_rank(partial(RunFolder(cfg.OUTPUT_DIR).save, FIRST_BOXES, content))
    return found
