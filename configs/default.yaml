# What `spdl train` uses: a two-stage detector with learnt proposals, which relabels its images.
_BASE_: selfpaced.yaml
MODEL:
  META_ARCHITECTURE: SpdlTwoStage
  ROI_HEADS:
    SCORE_THRESH_TEST: 0.02
  ROI_BOX_HEAD:
    CONV_DIM: 48
    FC_DIM: 256
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.003
SPDL:
  PROTOCOL: relabel
  ITERATIONS: 2
  EPOCHS: 1.5
  MIN_STEPS: 120
  INIT:
    EPOCHS: 4.0
    MIN_STEPS: 200
  SOLVER:
    NAME: muon
    LR_FACTOR: 0.66
  TILES:
    PATCHES: 700
    MAX_IMAGE_PATCHES: 5400
