"""Instance masks and tighter boxes from SAM 2, a model that was trained on masks."""
