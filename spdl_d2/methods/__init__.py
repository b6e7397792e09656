"""Self-paced learning and DISC."""
