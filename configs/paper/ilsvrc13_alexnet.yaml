# Table 1 (W4), and Table 9's SP. Never run at full size.
_BASE_: Base-FastRCNN.yaml
DATASETS:
  TRAIN: [spdl_ilsvrc_2013_val1]
  TEST: [spdl_ilsvrc_2013_val2]
SPDL:
  EXTRA_ITERATIONS: 1
  INIT:
    MIN_STEPS: 30000
  CLASSIFIER:
    MULTI_LABEL: False
    DATASETS: [spdl_ilsvrc_2013_train]
    STEPS: 50000
OUTPUT_DIR: output/paper/ilsvrc13_alexnet
