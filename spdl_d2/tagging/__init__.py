"""Tags from the names of the classes alone, by a model of images and text."""
