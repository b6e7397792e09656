"""The dissimilarity coefficient method."""
