"""Train Detectron2's stock Faster R-CNN on the boxes of `spdl label`. It needs no spdl_d2.

python examples/faster_rcnn.py IMAGES LABELS.json OUT [--test IMAGES BOXES.json] [KEY VALUE ...]

It is scored on the images and the COCO file of --test, or else on the labels that it trained on.
"""

import argparse
from typing import Any

import torch
from detectron2 import model_zoo
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog, build_detection_train_loader
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultTrainer, default_setup
from detectron2.evaluation import COCOEvaluator


class Trainer(DefaultTrainer):
    @classmethod
    def build_train_loader(cls, cfg: CfgNode) -> Any:
        # Passing the records skips the class histogram, which in Detectron2 0.6 fails on NumPy 2.
        return build_detection_train_loader(cfg, dataset=DatasetCatalog.get("labels"))

    @classmethod
    def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> COCOEvaluator:
        return COCOEvaluator(dataset_name, output_dir=cfg.OUTPUT_DIR, use_fast_impl=False)


def register(name: str, images: str, file: str) -> list[str]:
    """The set's classes."""
    register_coco_instances(name, {}, file, images)
    DatasetCatalog.get(name)  # Reading the file fills in the class names.
    return MetadataCatalog.get(name).thing_classes


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    for name in ("images", "labels", "out"):
        parser.add_argument(name)
    parser.add_argument("--test", nargs=2)
    parser.add_argument("settings", nargs="*")
    args = parser.parse_intermixed_args()
    classes = register("labels", args.images, args.labels)
    if args.test and register("true_boxes", *args.test) != classes:
        parser.exit(1, f"{args.test[1]} must have the categories {classes}, in that order.\n")

    cfg = model_zoo.get_config("COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml")
    cfg.MODEL.WEIGHTS = "detectron2://ImageNetPretrained/MSRA/R-50.pkl"
    cfg.MODEL.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(classes)
    cfg.DATASETS.TRAIN, cfg.OUTPUT_DIR = ("labels",), args.out
    cfg.DATASETS.TEST = ("true_boxes" if args.test else "labels",)
    cfg.merge_from_list(args.settings)
    default_setup(cfg, None)
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=True)
    trainer.train()


if __name__ == "__main__":
    main()
