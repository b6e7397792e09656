# Table 7. Never run at full size.
_BASE_: voc07_vgg16.yaml
DATASETS:
  TRAIN: [spdl_voc_2010_trainval]
  TEST: [spdl_voc_2010_test]
OUTPUT_DIR: output/paper/voc10_vgg16
