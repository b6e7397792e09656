"""Train Detectron2's stock Faster R-CNN on the boxes of `spdl label`. It needs no spdl_d2.

python examples/faster_rcnn.py IMAGES LABELS/annotations.json OUTPUT_DIR [KEY VALUE ...]
"""

import sys
from typing import Any

from detectron2 import model_zoo
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog, build_detection_train_loader
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultTrainer, default_setup


class Trainer(DefaultTrainer):
    @classmethod
    def build_train_loader(cls, cfg: CfgNode) -> Any:
        # Passing the records skips the class histogram, which in Detectron2 0.6 fails on NumPy 2.
        return build_detection_train_loader(cfg, dataset=DatasetCatalog.get("exported"))


def main(images: str, annotations: str, output: str, *settings: str) -> None:
    register_coco_instances("exported", {}, annotations, images)
    DatasetCatalog.get("exported")  # Reading the file fills in the class names.
    cfg = model_zoo.get_config("COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml")
    cfg.MODEL.WEIGHTS = "detectron2://ImageNetPretrained/MSRA/R-50.pkl"
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(MetadataCatalog.get("exported").thing_classes)
    cfg.DATASETS.TRAIN, cfg.DATASETS.TEST, cfg.OUTPUT_DIR = ("exported",), (), output
    cfg.merge_from_list(list(settings))
    default_setup(cfg, None)
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=True)
    trainer.train()


if __name__ == "__main__":
    main(*sys.argv[1:])
