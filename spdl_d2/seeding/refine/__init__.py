"""What moves the chosen boxes."""
