# DISC on VOC 2007, from the same seed boxes and W0 as sp_voc07.yaml.
_BASE_: disc.yaml
DATASETS:
  TRAIN: [voc_2007_trainval]
  TEST: [voc_2007_test]
SPDL:
  FIRST_BOXES:  # For this data set only: `spdl train` leaves these out.
    FIRST_SHARE: 0.02  # Among twenty classes, a wide start gains nothing.
    HEAD_WEIGHTS: []  # It has enough images to learn its own.
OUTPUT_DIR: output/disc_voc07
