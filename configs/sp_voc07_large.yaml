# For one GPU: DINOv2-base on a finer grid, with a cache of 20 GB. Never run at full size.
_BASE_: sp_voc07.yaml
MODEL:
  ROI_HEADS:
    BATCH_SIZE_PER_IMAGE: 128
DATASETS:
  PRECOMPUTED_PROPOSAL_TOPK_TRAIN: 2000
  PRECOMPUTED_PROPOSAL_TOPK_TEST: 2000
SPDL:
  PATCHES: 1300
  EPOCHS: 2.0
  BACKBONE:
    WEIGHTS: facebook/dinov2-base
    DINOV2_WIDTH: 768  # For a copy of the weights that has no config.json.
OUTPUT_DIR: output/sp_voc07_large
