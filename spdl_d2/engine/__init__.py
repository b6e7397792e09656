"""The trainer, its hooks, the run folder and the predictor."""
