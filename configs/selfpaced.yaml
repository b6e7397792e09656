# Self-paced learning of a Fast R-CNN on Selective Search proposals, for any set of images.
_BASE_: Base-DINOv2.yaml
SPDL:
  FIRST_BOXES:
    EPOCHS: 20.0
    # For DINOv2-small's layers 5 to 12, a row each. sp_voc07.yaml learns them from tags alone and
    # logs them; a small set may have too few images to learn its own.
    HEAD_WEIGHTS: [
      -0.051, -0.147, 0.058, 0.078, 0.043, -0.021,
      -0.05, -0.017, -0.035, -0.122, -0.088, -0.037,
      0.076, -0.111, 0.121, 0.053, -0.006, -0.044,
      0.051, 0.084, 0.106, -0.037, 0.287, 0.002,
      0.028, 0.02, -0.191, -0.143, 0.056, 0.093,
      0.165, -0.247, 0.419, 0.165, -0.161, 0.244,
      -0.091, -0.066, -0.126, -0.321, 0.12, 0.153,
      0.109, 0.101, -0.233, 0.138, -0.114, 0.264
    ]
