"""Scoring against true boxes, which never reach training."""
