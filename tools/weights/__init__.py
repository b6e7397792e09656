"""Rebuilding the weights that come with the package: `python -m tools.weights`."""
