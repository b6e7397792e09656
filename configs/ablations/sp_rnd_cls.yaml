# Table 8, SP-rnd-cls: classes are selected at random.
_BASE_: sp.yaml
SPDL:
  PROTOCOL: sp_rnd_cls
OUTPUT_DIR: output/ablations/sp_rnd_cls
