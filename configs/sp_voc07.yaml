# The default recipe. Its protocol departs from the paper's Algorithm 1: that is ablations/sp.yaml.
_BASE_: Base-DINOv2.yaml
DATASETS:
  TRAIN: [voc_2007_trainval]
  TEST: [voc_2007_test]
OUTPUT_DIR: output/sp_voc07
