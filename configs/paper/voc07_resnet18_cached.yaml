# The paper's Table 8 at a cost that suits a CPU.
# The head, the sampler, the solver, the steps and Init's cap are the paper's. This is what is not.
_BASE_: voc07_resnet18.yaml
MODEL:
  ROI_BOX_HEAD:
    POOLER_RESOLUTION: 4  # With AlexNet's 6, the last stage would cost three times as much.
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
    PROPOSALS: 100
    CROP_SIZE: 0  # It learns from pooled maps, and scores those better than small warped crops.
OUTPUT_DIR: output/paper/voc07_resnet18_cached
