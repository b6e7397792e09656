# The paper's Table 8 at a cost that suits a CPU. Never run at full size.
# The head, the sampler, the solver, the steps and Init's cap are the paper's. This is what is not.
_BASE_: voc07_resnet18.yaml
MODEL:
  ROI_BOX_HEAD:
    POOLER_RESOLUTION: 6  # AlexNet's. With 7, the last stage would cost nearly twice as much.
INPUT:  # About the images' own size.
  MIN_SIZE_TEST: 384
  MAX_SIZE_TEST: 640
DATASETS:
  PRECOMPUTED_PROPOSAL_TOPK_TRAIN: 200
  PRECOMPUTED_PROPOSAL_TOPK_TEST: 200
SPDL:
  # Mining each image once halves its cost. Two passes with random flips take the paper's steps.
  MIRRORED_MEMBERS: False
  EPOCHS: 2.0
  BACKBONE:
    FROZEN: True  # The layers below RoI pooling are cached. The last stage learns, in the head.
  CLASSIFIER:
    STEPS: 1500
    BATCH: 16
    PROPOSALS: 100
    CROP_SIZE: 96  # Its map is as large as the pooled grid.
OUTPUT_DIR: output/paper/voc07_resnet18_cached
