# DISC with a pointwise prediction net: no self-diversity.
_BASE_: ../disc_voc07.yaml
SPDL:
  DISC:
    POINTWISE_PREDICTION: True
OUTPUT_DIR: output/ablations/disc_pw_pred
