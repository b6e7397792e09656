"""Seed boxes: the first pseudo-boxes, made from tags."""
