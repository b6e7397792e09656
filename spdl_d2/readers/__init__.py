"""Users' images and label files in, records out."""
