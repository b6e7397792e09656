"""A Detectron2 project that uses spdl_d2: its own data set, backbone, protocol and trainer.

python examples/own_project/train.py IMAGES TAGS.csv OUTPUT_DIR [KEY VALUE ...]
"""

import csv
import sys
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode, get_cfg
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.engine import DefaultTrainer, HookBase, default_setup, hooks
from detectron2.utils.logger import setup_logger

from spdl_d2 import (
    Protocol,
    ScoredBoxes,
    SelfPacedHook,
    SelfPacedLoader,
    add_spdl_config,
    register_protocol,
)


def register_images(images: Path, table: Path) -> list[str]:
    """A record needs a file, an id and "tags". Records with "annotations" work too."""
    with table.open(newline="", encoding="utf-8") as file:
        tags = {row["image"]: set(row["tags"].split(";")) - {""} for row in csv.DictReader(file)}
    classes = sorted(set().union(*tags.values()))
    records = [
        {"file_name": str(images / name), "image_id": name, "tags": list(map(classes.index, found))}
        for name, found in tags.items()
    ]
    DatasetCatalog.register("my_images", lambda: records)
    MetadataCatalog.get("my_images").thing_classes = classes
    return classes


@register_protocol("every_tag")
class EveryTag(Protocol):
    """Algorithm 1 without the competition: each tag's top box is a candidate."""

    def mine(self, image: Any) -> ScoredBoxes:
        return image.regions.top_boxes(image.tags)


class Trainer(DefaultTrainer):
    @classmethod
    def build_train_loader(cls, cfg: CfgNode) -> SelfPacedLoader:
        return SelfPacedLoader(cfg)

    def build_hooks(self) -> list[HookBase]:
        # The hook sets the learning rate and scores DATASETS.TEST itself.
        replaced = (hooks.LRScheduler, hooks.EvalHook)
        kept = [hook for hook in super().build_hooks() if not isinstance(hook, replaced)]
        return [SelfPacedHook(self.cfg), *kept]


def main(images: str, table: str, output: str, *settings: str) -> None:
    cfg = get_cfg()
    add_spdl_config(cfg)
    cfg.merge_from_file(str(Path(__file__).with_name("config.yaml")))
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(register_images(Path(images), Path(table)))
    cfg.MODEL.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    cfg.OUTPUT_DIR = output
    cfg.merge_from_list(list(settings))
    default_setup(cfg, None)
    setup_logger(output, name="spdl_d2")
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=True)
    trainer.train()


if __name__ == "__main__":
    main(*sys.argv[1:])
