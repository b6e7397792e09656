# Table 9, Curriculum. Never run at full size.
_BASE_: ilsvrc13_alexnet.yaml
SPDL:
  PROTOCOL: curriculum
OUTPUT_DIR: output/paper/ilsvrc13_alexnet_curriculum
