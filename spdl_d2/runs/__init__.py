"""The run folder: its models, corrections and formats."""
