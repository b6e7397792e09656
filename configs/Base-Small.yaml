# The small detector of `spdl export --small`. It learns from a finished run, which also gives it
# its classes, its white level and its limit of objects.
VERSION: 2
SEED: 0
MODEL:
  META_ARCHITECTURE: SpdlSmall
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  BACKBONE:
    NAME: build_spdl_mobile_backbone
  ROI_HEADS:
    IN_FEATURES: [pretrained, merged]
    SCORE_THRESH_TEST: 0.02
    NMS_THRESH_TEST: 0.5
INPUT:
  FORMAT: RGB
  MIN_SIZE_TEST: 0  # The input's side. With 0, the objects' sizes decide.
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.003
  WEIGHT_DECAY: 0.05
  CHECKPOINT_PERIOD: 100
SPDL:
  EPOCHS: 20.0
  MIN_STEPS: 700
  PATCHES: 0
  PRECISION: float32  # As in the exported file. On a CPU, bfloat16 trains such a network no faster.
  SOLVER:
    DISTILL_WEIGHT: 3.0
  BACKBONE:
    CONVNET: mobilenetv4_conv_small
    WEIGHTS: timm/mobilenetv4_conv_small.e2400_r224_in1k  # Apache-2.0.
    FROZEN: False
    LR_FACTOR: 0.1
