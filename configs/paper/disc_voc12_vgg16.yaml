# DISC with VGG-16 on VOC 2012. Never run at full size.
_BASE_: disc_voc07_vgg16.yaml
DATASETS:
  TRAIN: [voc_2012_trainval]
  TEST: [spdl_voc_2012_test]
OUTPUT_DIR: output/paper/disc_voc12_vgg16
