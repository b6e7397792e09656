# What `spdl train` uses: a two-stage detector with learnt proposals, which relabels its images.
# Its keys under SPDL are the defaults in spdl_d2/config.py.
_BASE_: Base-DINOv2.yaml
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
