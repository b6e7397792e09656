# Detectron2's stock ResNet-50 with FPN, trained end to end. Never run at full size.
VERSION: 2
SEED: 0
MODEL:
  META_ARCHITECTURE: SpdlFastRCNN
  WEIGHTS: detectron2://ImageNetPretrained/MSRA/R-50.pkl
  BACKBONE:
    NAME: build_resnet_fpn_backbone
  RESNETS:
    OUT_FEATURES: [res2, res3, res4, res5]
  FPN:
    IN_FEATURES: [res2, res3, res4, res5]
  ROI_HEADS:
    NAME: SpdlContextHead
    IN_FEATURES: [p2, p3, p4, p5]
    BATCH_SIZE_PER_IMAGE: 64
    SCORE_THRESH_TEST: 0.003
  ROI_BOX_HEAD:
    POOLER_RESOLUTION: 7
    CONV_DIM: 64
DATASETS:
  TRAIN: [my_images]
INPUT:
  MIN_SIZE_TEST: 600
  MAX_SIZE_TEST: 1000
SOLVER:
  IMS_PER_BATCH: 2
  BASE_LR: 0.001
  MAX_ITER: 10000
SPDL:
  PROTOCOL: every_tag
  ITERATIONS: 4
  LAST_RATIO: 1.0
  PATCHES: 0
  BACKBONE:
    FROZEN: False
  FIRST_BOXES:
    METHOD: crops
  CLASSIFIER:
    STEPS: 1000
    PROPOSALS: 250
    CROP_SIZE: 224
  SOLVER:
    NAME: sgd
    LR_FACTOR: 0.1
