# Table 10, SP-MIML: every box that beats all absent classes.
_BASE_: sp.yaml
SPDL:
  PROTOCOL: sp_miml
OUTPUT_DIR: output/ablations/sp_miml
