# The paper's Algorithm 1 on the default backbone.
_BASE_: ../sp_voc07.yaml
SPDL:
  PROTOCOL: sp
  LAST_RATIO: 1.0
  MIN_STEPS: 0
  SOLVER:
    LR_FACTOR: 0.15
    SPARE_DROPPED_CLASSES: True
    DISTILL_WEIGHT: 1.0  # Gains 2.4 mAP on val, from Eq. 4's seed boxes.
OUTPUT_DIR: output/ablations/sp
