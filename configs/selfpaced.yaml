# Self-paced learning of a Fast R-CNN on Selective Search proposals, for any set of images.
_BASE_: Base-DINOv2.yaml
SPDL:
  PROTOCOL: per_class
  ITERATIONS: 4
  EPOCHS: 1.0
  MIN_STEPS: 100  # Small sets need more than one pass.
  HOLD_OUT: False
  FIRST_BOXES:
    EPOCHS: 0.0  # It has no object prior to correct a hurried patch classifier.
  EVIDENCE:
    OVERRULE: False
  INIT:
    EPOCHS: 3.0
    MIN_STEPS: 400
  SOLVER:
    NAME: adamw
    LR_FACTOR: 0.5
  TILES:
    PATCHES: 0
    MAX_IMAGE_PATCHES: 0
