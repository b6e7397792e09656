"""What each `spdl` command does and says. The docstrings are the commands' help."""

from argparse import Namespace

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.utils import comm

from ..api.check import describe
from ..config_files import load_config
from ..data.folder import (
    read_tagged_folder,
)
from ..data.formats.options import TagOptions
from ..engine.launch import launch
from ..engine.trainer import SelfPacedTrainer
from .tag_options import tag_keywords

_DATASET = "spdl_folder"


def train(args: Namespace) -> None:
    """Train a detector. The same command again continues an interrupted run."""
    own_data = [
        "DATASETS.TRAIN",
        [_DATASET],
        "DATASETS.TEST",
        [],
        "DATASETS.PROPOSAL_FILES_TEST",
        [],
    ]
    cfg = load_config(args.config, [*own_data, *args.settings])
    cfg.OUTPUT_DIR = str(args.out)

    def run() -> None:
        options = TagOptions(**tag_keywords(args))
        folder = read_tagged_folder(args.images, args.tags, options, boxes=args.boxes)
        if comm.is_main_process():
            print(describe(folder))
        images = folder.training_set()
        for catalog in (DatasetCatalog, MetadataCatalog):
            catalog.pop(_DATASET, None)
        DatasetCatalog.register(
            _DATASET, lambda: [{"spdl_record": x, "image_id": x.image_id} for x in images.records]
        )
        MetadataCatalog.get(_DATASET).thing_classes = images.classes
        SelfPacedTrainer(cfg).train()
        if comm.is_main_process():
            print(f"Next: spdl report, label or predict, with the run {args.out}.")

    launch(run, cuda=cfg.MODEL.DEVICE.startswith("cuda"))
