"""Limits on users' files, which both the readers and a command's setup need."""

MAX_PIXELS = 250_000_000  # Of one image. Phones write up to 200 million.
