# DISC with VGG-16 on VOC 2007. Never run at full size.
_BASE_: voc07_vgg16.yaml
MODEL:
  META_ARCHITECTURE: SpdlDisc
  ROI_BOX_HEAD:
    CLS_AGNOSTIC_BBOX_REG: True
SPDL:
  ITERATIONS: 6
  INIT:
    CLASS_CAPS: []
  DISC:
    CONDITIONAL_EPOCHS: 1.0
    CANDIDATES: 256
    SNAP: False
OUTPUT_DIR: output/paper/disc_voc07_vgg16
