"""The values that pass between the layers: boxes, and the records of images."""
