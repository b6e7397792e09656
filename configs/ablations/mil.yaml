# Table 8, MIL: each tag's top box in every image, with no selection.
_BASE_: sp.yaml
SPDL:
  PROTOCOL: mil
OUTPUT_DIR: output/ablations/mil
