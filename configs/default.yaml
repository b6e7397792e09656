# What `spdl train` uses.
_BASE_: selfpaced.yaml
SPDL:
  FIRST_BOXES:
    EPOCHS: 20.0
