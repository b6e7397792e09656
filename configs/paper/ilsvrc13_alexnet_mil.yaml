# Table 9, MIL. Never run at full size.
_BASE_: ilsvrc13_alexnet.yaml
SPDL:
  PROTOCOL: mil
OUTPUT_DIR: output/paper/ilsvrc13_alexnet_mil
