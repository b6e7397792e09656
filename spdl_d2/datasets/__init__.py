"""Detectron2's registered data sets: VOC, COCO, ILSVRC and the synthetic set."""
