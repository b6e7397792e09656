"""Boxes out, for other tools."""
