# accurate.yaml on VOC 2007. SAM 2.1 was trained on masks: report its figures apart from the others.
_BASE_: accurate.yaml
DATASETS:
  TRAIN: [voc_2007_trainval]
  TEST: [voc_2007_test]
SPDL:
  FIRST_BOXES:  # As in sp_voc07.yaml.
    FIRST_SHARE: 0.02
    HEAD_WEIGHTS: []
  DENSE:
    MIX_LAYERS: false  # It gains nothing on VOC, and this way the cache is sp_voc07's.
OUTPUT_DIR: output/sp_voc07_masks
