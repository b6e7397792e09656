# Table 5. Never run at full size.
_BASE_: voc07_alexnet.yaml
MODEL:
  ROI_BOX_HEAD:
    POOLER_RESOLUTION: 7
SPDL:
  BACKBONE:
    CONVNET: vgg16
    WEIGHTS: torchvision://vgg16
  CLASSIFIER:
    CROP_SIZE: 224
OUTPUT_DIR: output/paper/voc07_vgg16
