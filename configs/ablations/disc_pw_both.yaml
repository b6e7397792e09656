# DISC with both nets pointwise.
_BASE_: disc_pw_cond.yaml
SPDL:
  DISC:
    POINTWISE_PREDICTION: True
OUTPUT_DIR: output/ablations/disc_pw_both
