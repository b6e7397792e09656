# The default recipe with one round, and at one resolution however small the objects are.
_BASE_: default.yaml
SPDL:
  ITERATIONS: 1
  TILES:
    MAX_IMAGE_PATCHES: 0
