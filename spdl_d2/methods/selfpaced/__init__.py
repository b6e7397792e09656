"""Algorithm 1 and its variants, as pure functions."""
