# The default recipe on the built-in synthetic set, shortened to fit a few minutes.
_BASE_: default.yaml
DATASETS:
  TRAIN: [spdl_synthetic_train]
  TEST: [spdl_synthetic_test]
SPDL:
  PATCHES: 336
  TRAIN_SUBSET: 200
  MIN_STEPS: 30
  INIT:
    MIN_STEPS: 200
OUTPUT_DIR: output/demo
