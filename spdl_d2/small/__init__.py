"""Training a small detector on what a finished model found: its lessons, scenes and steps."""
