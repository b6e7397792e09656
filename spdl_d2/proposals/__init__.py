"""Selective Search, and proposal files."""
