# default.yaml on VOC 2007, with zooming. No weights were trained on people's boxes or masks.
# The object prior and the edge refiner saw 400 of the training photos, and none of the test set.
_BASE_: default.yaml
DATASETS:
  TRAIN: [voc_2007_trainval]
  TEST: [voc_2007_test]
SPDL:
  FIRST_BOXES:  # As in sp_voc07.yaml.
    FIRST_SHARE: 0.02
  DENSE:
    ZOOMS: 3
  EDGES:
    PASSES: 1  # On trainval images, a second pass loses 0.7 AP50 and gains no AP75.
  EVIDENCE:
    OVERRULE: false  # VOC's tags are right.
  RELABEL:
    OBJECT_SHARE: 0.75  # VOC has few crowds.
OUTPUT_DIR: output/sp_voc07_two_stage
