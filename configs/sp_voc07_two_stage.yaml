# default.yaml on VOC 2007, with zooming. It uses no weights trained on boxes or masks.
_BASE_: default.yaml
DATASETS:
  TRAIN: [voc_2007_trainval]
  TEST: [voc_2007_test]
SPDL:
  FIRST_BOXES:  # As in sp_voc07.yaml.
    FIRST_SHARE: 0.02
    HEAD_WEIGHTS: []
  DENSE:
    MIX_LAYERS: false  # It gains nothing on VOC, and this way the cache is sp_voc07's.
    ZOOMS: 3
  # The shipped weights saw VOC's photos, so this benchmark does without them.
  OBJECTS:
    PRIOR: false
  EDGES:
    PASSES: 0
  EVIDENCE:
    OVERRULE: false  # VOC's tags are right.
  RELABEL:
    OBJECT_SHARE: 0.75  # VOC has few crowds.
OUTPUT_DIR: output/sp_voc07_two_stage
