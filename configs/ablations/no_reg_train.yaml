# Table 8, No-reg-train: latent boxes are proposals, not regressed boxes.
_BASE_: sp.yaml
SPDL:
  PROTOCOL: no_reg_train
OUTPUT_DIR: output/ablations/no_reg_train
