"""A Fast R-CNN on precomputed proposals."""
