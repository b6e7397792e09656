# DISC with VGG-16 on COCO 2014. Never run at full size.
_BASE_: disc_voc07_vgg16.yaml
DATASETS:
  TRAIN: [coco_2014_train]
  TEST: [coco_2014_val]
OUTPUT_DIR: output/paper/disc_coco14_vgg16
