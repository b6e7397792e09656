# DISC with a pointwise conditional net: no noise and no self-diversity.
_BASE_: ../disc_voc07.yaml
SPDL:
  DISC:
    POINTWISE_CONDITIONAL: True
OUTPUT_DIR: output/ablations/disc_pw_cond
