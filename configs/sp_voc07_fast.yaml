# Fewer patches, proposals and iterations. Never run at full size.
_BASE_: sp_voc07.yaml
DATASETS:
  PRECOMPUTED_PROPOSAL_TOPK_TRAIN: 500
  PRECOMPUTED_PROPOSAL_TOPK_TEST: 500
SPDL:
  PATCHES: 336
  ITERATIONS: 2
  FIRST_BOXES:
    ZOOM_PATCHES: 256
OUTPUT_DIR: output/sp_voc07_fast
