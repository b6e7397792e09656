# Self-paced learning on VOC 2007. For the paper's own Algorithm 1, see ablations/sp.yaml.
_BASE_: selfpaced.yaml
DATASETS:
  TRAIN: [voc_2007_trainval]
  TEST: [voc_2007_test]
SPDL:
  FIRST_BOXES:  # For this data set only: `spdl train` leaves these out.
    FIRST_SHARE: 0.02  # Among twenty classes, a wide start gains nothing.
    HEAD_WEIGHTS: []  # It has enough images to learn its own.
OUTPUT_DIR: output/sp_voc07
