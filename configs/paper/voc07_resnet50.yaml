# The paper's pipeline on ResNet-50. Never run at full size.
_BASE_: voc07_alexnet.yaml
MODEL:
  ROI_BOX_HEAD:
    POOLER_RESOLUTION: 7
SPDL:
  BACKBONE:
    CONVNET: resnet50
    WEIGHTS: timm/resnet50.a1_in1k
  CLASSIFIER:
    CROP_SIZE: 224
OUTPUT_DIR: output/paper/voc07_resnet50
