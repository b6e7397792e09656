# Table 8, MIL: each tag's top box in every image, with no selection.
_BASE_: sp.yaml
SPDL:
  PROTOCOL: mil
  SOLVER:
    DISTILL_WEIGHT: 0.0  # Every tag gets a box, so there is nothing to hold.
OUTPUT_DIR: output/ablations/mil
