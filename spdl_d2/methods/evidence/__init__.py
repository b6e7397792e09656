"""Held-out evidence: what the other images say of the classes that each image shows."""
