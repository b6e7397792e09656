"""A run's detector on new images."""
