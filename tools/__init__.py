"""Commands for working on spdl_d2 itself. They are not installed with it."""
