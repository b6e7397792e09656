# The paper's pipeline on ResNet-18. Never run at full size.
_BASE_: voc07_alexnet.yaml
MODEL:
  ROI_BOX_HEAD:
    POOLER_RESOLUTION: 7
SPDL:
  BACKBONE:
    CONVNET: resnet18
    WEIGHTS: timm/resnet18.tv_in1k
  CLASSIFIER:
    CROP_SIZE: 224
OUTPUT_DIR: output/paper/voc07_resnet18
