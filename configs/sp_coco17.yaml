# Self-paced learning on COCO 2017. Never run at full size.
_BASE_: selfpaced.yaml
DATASETS:
  TRAIN: [coco_2017_train]
  TEST: [coco_2017_val]
SPDL:
  FIRST_BOXES:
    HEAD_WEIGHTS: []  # It has enough images to learn its own.
OUTPUT_DIR: output/sp_coco17
