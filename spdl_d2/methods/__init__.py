"""The training methods. Each gives its phases, and mines, selects and labels; see `base.py`."""
