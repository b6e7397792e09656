# Tables 2, 3 and 4, from h^P; W0 is Table 4's Init. Never run at full size.
_BASE_: Base-FastRCNN.yaml
DATASETS:
  TRAIN: [voc_2007_trainval]
  TEST: [voc_2007_test]
SPDL:
  INIT:
    CLASS_CAPS: [[person, 262]]
OUTPUT_DIR: output/paper/voc07_alexnet
