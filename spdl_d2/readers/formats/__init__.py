"""One small reader per format that people keep tags or boxes in."""
