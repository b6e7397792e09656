"""What the network is fed: the feature cache, the mapper and the loader."""
