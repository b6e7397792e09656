# Table 10, SP-SIML: a box for each tag that beats all absent classes.
_BASE_: sp.yaml
SPDL:
  PROTOCOL: sp_siml
OUTPUT_DIR: output/ablations/sp_siml
