"""Training: preparing, the trainer and its hooks."""
