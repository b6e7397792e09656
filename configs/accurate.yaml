# The default recipe, with tighter boxes and instance masks from SAM 2.1, which was trained on masks.
_BASE_: default.yaml
SPDL:
  MASKS:
    ENABLED: true
