# The default recipe. Its protocol departs from the paper's Algorithm 1: that is ablations/sp.yaml.
_BASE_: Base-DINOv2.yaml
DATASETS:
  TRAIN: [voc_2007_trainval]
  TEST: [voc_2007_test]
SPDL:
  FIRST_BOXES:
    FIRST_SHARE: 0.02  # Among twenty classes, a wide start gains nothing.
OUTPUT_DIR: output/sp_voc07
