# Table 8, Curriculum: Init's boxes, admitted by their own fixed scores.
_BASE_: sp.yaml
SPDL:
  PROTOCOL: curriculum
OUTPUT_DIR: output/ablations/curriculum
