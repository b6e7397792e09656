"""The accuracy benchmark: `python -m tools.accuracy`."""
