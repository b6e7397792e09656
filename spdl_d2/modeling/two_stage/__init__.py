"""A detector that makes its own proposals."""
