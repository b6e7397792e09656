# Table 9, SP-all-cls. Never run at full size.
_BASE_: ilsvrc13_alexnet.yaml
SPDL:
  PROTOCOL: sp_all_cls
OUTPUT_DIR: output/paper/ilsvrc13_alexnet_sp_all_cls
