# accurate.yaml on VOC 2007. SAM 2.1 was trained on masks: report its figures apart from the others.
_BASE_: sp_voc07_two_stage.yaml
SPDL:
  DENSE:
    ZOOMS: 3  # Part of `accurate`, so it holds for other images too.
  MASKS:
    ENABLED: true
OUTPUT_DIR: output/sp_voc07_masks
