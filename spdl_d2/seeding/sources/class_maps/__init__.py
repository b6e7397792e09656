"""Class maps: where a classifier of patches, learnt from the tags, sees each class."""
