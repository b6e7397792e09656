# The dissimilarity coefficient method (Arun et al.), for any set of images.
_BASE_: selfpaced.yaml
MODEL:
  META_ARCHITECTURE: SpdlDisc
SPDL:
  ITERATIONS: 2
  SOLVER:
    LR_FACTOR: 0.1
  DISC:
    BOX_WEIGHT: 12.0  # Chosen on val, among 3, 12 and 36.
