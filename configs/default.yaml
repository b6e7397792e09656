# What `spdl train` uses.
_BASE_: Base-DINOv2.yaml
