"""Boxes and detectors out, for other tools."""
