"""Images and tags in, Detectron2 records out."""
