# Table 8, SP-all-cls: no selection of classes.
_BASE_: sp.yaml
SPDL:
  PROTOCOL: sp_all_cls
OUTPUT_DIR: output/ablations/sp_all_cls
