"""Files, caches, safe loading, and passes over images."""
