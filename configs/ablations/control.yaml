# W0 trained on its own boxes for at least as many steps as the default recipe takes.
_BASE_: ../sp_voc07.yaml
SPDL:
  PROTOCOL: fixed
OUTPUT_DIR: output/ablations/control
