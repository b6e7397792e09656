# The default recipe with zooming, and with tighter boxes and instance masks from SAM 2.1.
# SAM was trained on masks.
_BASE_: default.yaml
SPDL:
  DENSE:
    ZOOMS: 3
  MASKS:
    ENABLED: true
