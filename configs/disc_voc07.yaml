# The dissimilarity coefficient method (Arun et al.), from the same seed boxes and W0.
_BASE_: sp_voc07.yaml
MODEL:
  META_ARCHITECTURE: SpdlDisc
SPDL:
  ITERATIONS: 2
  SOLVER:
    LR_FACTOR: 0.1
  DISC:
    BOX_WEIGHT: 12.0  # Chosen on val, among 3, 12 and 36.
OUTPUT_DIR: output/disc_voc07
