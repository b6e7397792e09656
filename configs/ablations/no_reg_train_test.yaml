# Table 8, No-reg-train-test: no regression at test time either.
_BASE_: no_reg_train.yaml
SPDL:
  TEST:
    REGRESSION: False
    VOTE_IOU: 0.0
OUTPUT_DIR: output/ablations/no_reg_train_test
