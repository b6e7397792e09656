# The default recipe on COCO 2017. Never run at full size.
_BASE_: Base-DINOv2.yaml
DATASETS:
  TRAIN: [coco_2017_train]
  TEST: [coco_2017_val]
OUTPUT_DIR: output/sp_coco17
