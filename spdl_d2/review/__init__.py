"""Correcting boxes: the images most worth it, the saved corrections, and the page."""
